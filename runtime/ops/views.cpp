#include <algorithm>

#include <stoker/ops.hpp>

#include "runtime/base/error.hpp"
#include "runtime/ops/axes.hpp"

namespace stoker {

using detail::Extents;
using detail::fail;

Tensor reshape(const Tensor& tensor, const Shape& shape) {
  Shape known = shape;
  if (std::ranges::count(shape, -1) == 1) {
    const auto open = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
    const std::int64_t others = detail::without_axis(shape, open).elements();
    if (others == 0)
      fail("beside an extent of 0, the -1 in {} could be anything", to_string(shape));
    known[open] = tensor.elements() / others;
  }
  if (known.elements() != tensor.elements()) {
    fail("{} values cannot have the shape {}", tensor.elements(), to_string(shape));
  }
  return tensor.alias(0, known, tensor.dtype());
}

Tensor squeeze(const Tensor& tensor, int axis) {
  const detail::Axis along(tensor.shape(), axis);
  if (along.extent != 1) {
    fail("axis {} of {} cannot be squeezed, since its extent is not 1", axis,
         to_string(tensor.shape()));
  }
  return reshape(tensor, detail::without_axis(tensor.shape(), along.index));
}

Tensor unsqueeze(const Tensor& tensor, int axis) {
  const int index = axis < 0 ? axis + tensor.rank() + 1 : axis;
  if (index < 0 || index > tensor.rank()) {
    fail("a new axis of {} must be from {} to {}, not {}", to_string(tensor.shape()),
         -tensor.rank() - 1, tensor.rank(), axis);
  }
  const Extents extents(tensor.shape());
  return reshape(
      tensor, detail::join(Shape(extents.first(index)), detail::join({1}, extents.subspan(index))));
}

Tensor narrow_row(const Tensor& tensor, std::int64_t start, std::int64_t stop) {
  const detail::Axis rows(tensor.shape(), 0);
  if (start < 0 || start > stop || stop > rows.extent) {
    fail("[{}, {}) is not a range of the {} rows", start, stop, rows.extent);
  }
  return tensor.alias(start * rows.inner * size_of(tensor.dtype()),
                      detail::with_extent(tensor.shape(), 0, stop - start), tensor.dtype());
}

}  // namespace stoker
