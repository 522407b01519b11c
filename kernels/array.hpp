#pragma once

#include <cstdint>
#include <type_traits>

#include <stoker/dtype.hpp>

#include "kernels/element.hpp"

namespace stoker::kernels {

/// Value `i` of an aligned array of `T`, widened. A GPU would read it byte by byte through `load`.
template <class T>
STOKER_PORTABLE auto value_at(const void* array, std::int64_t i) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<const std::uint8_t*>(array)[i] != 0;
  } else {
    return widen(static_cast<const T*>(array)[i]);
  }
}

/// Writes `start + i * step`, which must fit `dtype`.
struct Progression {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    // Unsigned, since the product may overflow where the sum does not.
    const auto value = static_cast<std::int64_t>(start + static_cast<std::uint64_t>(i) * step);
    dispatch(dtype, [&](auto type) {
      using T = typename decltype(type)::type;
      static_cast<T*>(to)[i] = convert<T>(value);
    });
  }

  void* to;
  DType dtype;
  std::int64_t start;
  std::int64_t step;
};

}  // namespace stoker::kernels
