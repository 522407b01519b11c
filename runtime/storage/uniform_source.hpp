#pragma once

#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// The same records with a fixed type, that of record 0. Reading one of another shape, or a damaged
/// one, is a `DataError` that says where it lies.
SourcePtr uniform_source(SourcePtr source);

}  // namespace stoker::detail
