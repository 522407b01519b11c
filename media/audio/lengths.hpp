#pragma once

#include <stoker/config.hpp>

#include "runtime/formats/format.hpp"
#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// A `LengthsMaker` for audio, whose lengths are frames after resampling and cropping. In a field
/// that skips, a record with a damaged header has length 0.
SourcePtr audio_lengths(const Setting& field, SourcePtr bytes, const Formats& formats,
                        bool indexed);

}  // namespace stoker::detail
