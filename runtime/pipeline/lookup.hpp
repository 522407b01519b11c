#pragma once

#include <cstdint>

#include "collate/places.hpp"
#include "runtime/storage/selection.hpp"
#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// The integers of `rows` that the places have room for, in order, as ids of `table`'s records.
/// One that is out of range is a `RecordError`.
Ids ids_in(const Rows& rows, const Places& places, const Source& table, Scratch& scratch);

}  // namespace stoker::detail
