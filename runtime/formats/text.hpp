#pragma once

#include <filesystem>

#include <stoker/config.hpp>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// The lines of a text file without their ends, blank ones included; or its bytes, if `source` cuts
/// them. A byte order mark is left out.
SourcePtr open_text(const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
