#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/runs.hpp"
#include "runtime/storage/rows.hpp"

namespace stoker::detail {

/// Says that the records' axes `axis` and `axis + 1` lie in cells of `height` by `width`.
struct Grid {
  int axis;
  std::int64_t height;
  std::int64_t width;
};

/// Where a batch's records go.
struct Places {
  kernels::Addresses<std::byte> data;
  /// How much of each record is written, from its start.
  Shapes kept;
  /// Without one, only the first axis is ever cut, and each record is written in one piece.
  std::optional<Grid> grid{};
};

/// Calls `line(from, to, count)` for each contiguous piece of a record in a grid, in order. The
/// offsets count values, from the record's start and from its place.
template <class Line>
void for_each_line(Extents shape, Extents kept, const Grid& grid, const Line& line) {
  const std::int64_t planes = product(shape.first(grid.axis));
  const std::int64_t depth = product(shape.subspan(grid.axis + 2));
  const std::int64_t count = kept[grid.axis + 1] * depth;
  if (count == 0) return;
  for (std::int64_t plane = 0; plane < planes; ++plane) {
    for (std::int64_t y = 0; y < kept[grid.axis]; ++y) {
      line((plane * shape[grid.axis] + y) * shape[grid.axis + 1] * depth,
           (plane * grid.height + y) * grid.width * depth, count);
    }
  }
}

/// Places for whole records, end to end from `start`.
Places end_to_end(std::byte* start, const Shapes& shapes, DType dtype, Scratch& scratch);

/// The values of all records together.
std::int64_t total(const kernels::Counts& counts, std::int64_t records);

}  // namespace stoker::detail
