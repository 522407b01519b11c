#pragma once

#include <cstdint>
#include <span>

#include <stoker/dtype.hpp>
#include <stoker/shape.hpp>

namespace stoker::detail {

using Extents = std::span<const std::int64_t>;

/// The bytes of an array. Throws if an extent is negative or the size is beyond any memory, so
/// that sums of a few such sizes cannot overflow.
std::int64_t bytes_of(const Shape& shape, DType dtype);

/// The extents of `outer`, then those of `inner`.
Shape join(const Shape& outer, Extents inner);

/// The shape of one row: all extents but the first.
Shape row_shape(const Shape& shape);

/// The product of extents that are known to be those of an array.
inline std::int64_t product(Extents extents) {
  std::int64_t product = 1;
  for (const std::int64_t extent : extents) product *= extent;
  return product;
}

}  // namespace stoker::detail
