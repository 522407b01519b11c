#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <ostream>
#include <vector>

#include <stoker/tensor.hpp>

namespace stoker {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Shape& shape, std::ostream* out) { *out << to_string(shape); }

namespace test {

/// A host tensor that owns a copy of `values`.
template <class T = std::int64_t>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  Tensor result = Tensor::empty(shape, dtype_of<T>);
  std::copy(values.begin(), values.end(), result.view<T>().begin());
  return result;
}

template <class T = std::int64_t>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, {std::ssize(values)});
}

/// A host tensor of 0, 1, 2, ...
template <class T = std::int64_t>
Tensor counting(const Shape& shape) {
  Tensor result = Tensor::empty(shape, dtype_of<T>);
  std::iota(result.view<T>().begin(), result.view<T>().end(), T{0});
  return result;
}

template <class T = std::int64_t>
std::vector<T> values(const Tensor& tensor) {
  return {tensor.view<const T>().begin(), tensor.view<const T>().end()};
}

}  // namespace test
}  // namespace stoker
