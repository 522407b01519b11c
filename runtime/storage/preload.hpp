#pragma once

#include "runtime/storage/sharded_source.hpp"

namespace stoker::detail {

/// The same shards, copied into memory with huge pages: into one block, if they have one type.
/// Throws a `DataError` if they are not arrays, or do not fit.
Shards preload(Shards shards);

}  // namespace stoker::detail
