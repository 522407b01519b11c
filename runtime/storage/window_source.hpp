#pragma once

#include <cstdint>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// Records of `window` rows of `values`, one every `stride` rows. Rows after the last whole window
/// are left out. Throws a `DataError` if there are rows, but too few for one window.
SourcePtr window_source(const SourcePtr& values, std::int64_t window, std::int64_t stride);

}  // namespace stoker::detail
