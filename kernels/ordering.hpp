#pragma once

#include <cstdint>
#include <type_traits>

#include <stoker/dtype.hpp>

#include "kernels/array.hpp"
#include "kernels/random.hpp"

// What comes before and after a sort of 64-bit keys, which is the only sort there is.

namespace stoker::kernels {

/// Keys, each with the position that it came from.
struct Pairs {
  std::uint64_t* keys;
  std::int64_t* positions;
};

/// An unsigned number of `sizeof(T)` bytes that orders as `value` does. Both zeros get one key, and
/// every NaN the largest.
template <class T>
STOKER_PORTABLE std::uint64_t key_of(T value) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    const auto bits = reinterpret<Bits>(canonical(value));
    return value < 0 ? static_cast<Bits>(~bits) : bits | kSign;
  } else {
    return static_cast<std::uint64_t>(value) + (std::is_signed_v<T> ? kSign : 0);
  }
}

/// How many low bits of a `ValueKeys` key may be set.
constexpr int key_bits(DType dtype) {
  return is_floating(dtype) && size_of(dtype) == 2 ? 32 : 8 * static_cast<int>(size_of(dtype));
}

struct ValueKeys {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    to.keys[i] = dispatch(dtype, [&](auto type) {
      return key_of(value_at<typename decltype(type)::type>(values, i));
    });
    to.positions[i] = i;
  }

  const void* values;
  DType dtype;
  Pairs to;
};

/// Keys that are distinct, and depend on `key` and the position alone.
struct RandomKeys {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    to.keys[i] = combine(key, i);
    to.positions[i] = i;
  }

  std::uint64_t key;
  Pairs to;
};

/// Int32 or int64 ids as keys. Sets `*outside` if one is not in [0, bound).
struct IdKeys {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t id =
        dtype == DType::int32 ? value_at<std::int32_t>(ids, i) : value_at<std::int64_t>(ids, i);
    to.keys[i] = id;
    to.positions[i] = i;
    if (id >= 0 && id < bound) return;
#ifdef __CUDA_ARCH__
    *outside = 1;
#else
    __atomic_store_n(outside, 1, __ATOMIC_RELAXED);
#endif
  }

  const void* ids;
  DType dtype;
  std::int64_t bound;
  Pairs to;
  std::int32_t* outside;
};

/// Marks the last of each run of equal keys.
struct MarkLast {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    marks[i] = i + 1 == count || keys[i] != keys[i + 1] ? 1 : 0;
  }

  const std::uint64_t* keys;
  std::int64_t count;
  std::uint8_t* marks;
};

/// Writes how many of the sorted keys are below `i`.
struct CountBelow {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    std::int64_t low = 0;
    for (std::int64_t left = count; left > 0; left /= 2) {
      low += keys[low + left / 2] < static_cast<std::uint64_t>(i) ? left - left / 2 : 0;
    }
    to[i] = low;
  }

  const std::uint64_t* keys;
  std::int64_t count;
  std::int64_t* to;
};

/// Without `positions`, counts the marks of piece `i` into `starts[i]`. With them, lists the marked
/// positions from `starts[i]` on. A piece past the end is empty.
struct ListMarks {
  static constexpr std::int64_t kPiece = 64;

  STOKER_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t end = (i + 1) * kPiece < count ? (i + 1) * kPiece : count;
    std::int64_t found = 0;
    for (std::int64_t at = i * kPiece; at < end; ++at) {
      if (positions != nullptr && marks[at] != 0) positions[starts[i] + found] = at;
      found += marks[at] != 0 ? 1 : 0;
    }
    if (positions == nullptr) starts[i] = found;
  }

  const std::uint8_t* marks;
  std::int64_t count;
  std::int64_t* starts;
  std::int64_t* positions;
};

}  // namespace stoker::kernels
