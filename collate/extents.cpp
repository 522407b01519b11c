#include "collate/extents.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"

namespace stoker::detail {

void check_agreement(const Shapes& shapes, FreeAxes free, Ids ids, std::string_view consequence) {
  if (shapes.uniform() || free.count == shapes.rank()) return;
  for (std::int64_t i = 1; i < shapes.size(); ++i) {
    for (int axis = 0; axis < shapes.rank(); ++axis) {
      if (free.contains(axis) || shapes[i][axis] == shapes[0][axis]) continue;
      fail<DataError>("records differ in shape (record {} is {}, record {} is {}), so {}", ids[0],
                      to_string(Shape(shapes[0])), ids[i], to_string(Shape(shapes[i])),
                      consequence);
    }
  }
}

Shapes cut(const Shapes& shapes, FreeAxes free, std::optional<std::int64_t> max_length,
           Scratch& scratch) {
  if (!max_length) return shapes;
  const std::int64_t distinct = shapes.uniform() ? 1 : shapes.size();
  const auto extents = scratch.take<std::int64_t>(distinct * shapes.rank());
  auto out = extents.begin();
  for (std::int64_t i = 0; i < distinct; ++i) {
    for (int axis = 0; axis < shapes.rank(); ++axis) {
      *out++ = free.contains(axis) ? std::min(shapes[i][axis], *max_length) : shapes[i][axis];
    }
  }
  return shapes.uniform() ? Shapes::same(shapes.size(), extents)
                          : Shapes::each(shapes.size(), shapes.rank(), extents.data());
}

}  // namespace stoker::detail
