#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "runtime/storage/rows.hpp"
#include "runtime/storage/selection.hpp"

// Rules about records' extents that several modes share.

namespace stoker::detail {

/// The axes [first, first + count) of a record, on which a mode lets records differ.
struct FreeAxes {
  bool contains(int axis) const { return axis >= first && axis < first + count; }

  int first = 0;
  int count = 0;
};

/// Throws, naming both records, if two differ on another axis. The message ends with `consequence`.
void check_agreement(const Shapes& shapes, FreeAxes free, Ids ids, std::string_view consequence);

/// The shapes with no extent above `max_length` on the free axes.
Shapes cut(const Shapes& shapes, FreeAxes free, std::optional<std::int64_t> max_length,
           Scratch& scratch);

}  // namespace stoker::detail
