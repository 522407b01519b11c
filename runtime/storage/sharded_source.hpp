#pragma once

#include <vector>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

using Shards = std::vector<SourcePtr>;

/// One or more sources, end to end. Those that have records must agree in dtype and rank; an extent
/// in which they differ varies.
SourcePtr join_shards(Shards shards);

}  // namespace stoker::detail
