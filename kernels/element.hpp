#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <stoker/dtype.hpp>

#include "kernels/portable.hpp"

// How one value is read, converted and written. Faster paths must give these same bits.

namespace stoker::kernels {

template <class T>
struct Type {
  using type = T;
};

/// Calls `body(Type<T>{})` with the C++ type of `dtype`.
template <class Body>
STOKER_PORTABLE decltype(auto) dispatch(DType dtype, Body&& body) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return body(Type<bool>{});
    case DType::uint8: return body(Type<std::uint8_t>{});
    case DType::uint16: return body(Type<std::uint16_t>{});
    case DType::uint32: return body(Type<std::uint32_t>{});
    case DType::uint64: return body(Type<std::uint64_t>{});
    case DType::int8: return body(Type<std::int8_t>{});
    case DType::int16: return body(Type<std::int16_t>{});
    case DType::int32: return body(Type<std::int32_t>{});
    case DType::int64: return body(Type<std::int64_t>{});
    case DType::float16: return body(Type<Float16>{});
    case DType::bfloat16: return body(Type<BFloat16>{});
    case DType::float32: return body(Type<float>{});
    default: return body(Type<double>{});
  }
  // clang-format on
}

/// Reads a value at any alignment: members of zip files have none.
template <class T>
STOKER_PORTABLE T load(const void* address) {
  if constexpr (std::is_same_v<T, bool>) {
    return load<std::uint8_t>(address) != 0;
  } else {
    T value;
    std::memcpy(&value, address, sizeof value);
    return value;
  }
}

template <class T>
STOKER_PORTABLE void store(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <class To, class From>
STOKER_PORTABLE To reinterpret(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

/// Processors disagree on which NaN an operation gives, so conversions write only this one.
inline constexpr std::uint32_t kFloatNan = 0x7FC00000;
inline constexpr std::uint64_t kDoubleNan = 0x7FF8000000000000;

STOKER_PORTABLE inline float canonical(float x) {
  return x != x ? reinterpret<float>(kFloatNan) : x;
}

STOKER_PORTABLE inline double canonical(double x) {
  return x != x ? reinterpret<double>(kDoubleNan) : x;
}

/// The value of a narrow float; any other type as it is.
template <class T>
STOKER_PORTABLE T widen(T value) {
  return value;
}

STOKER_PORTABLE inline float widen(BFloat16 value) {
  return reinterpret<float>(std::uint32_t{value.bits} << 16);
}

STOKER_PORTABLE inline float widen(Float16 value) {
  const std::uint32_t sign = std::uint32_t{value.bits & 0x8000U} << 16;
  const std::uint32_t rest = value.bits & 0x7FFFU;
  if (rest >= 0x7C00) return reinterpret<float>(sign | 0x7F800000 | rest << 13);
  if (rest >= 0x0400) return reinterpret<float>(sign | ((rest << 13) + (112U << 23)));
  return reinterpret<float>(sign | reinterpret<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F));
}

/// Drops the low `count` bits, rounding to nearest and ties to even.
STOKER_PORTABLE inline std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

STOKER_PORTABLE inline std::uint16_t bfloat16_bits(float value) {
  return static_cast<std::uint16_t>(round_off(reinterpret<std::uint32_t>(canonical(value)), 16));
}

STOKER_PORTABLE inline std::uint16_t float16_bits(float value) {
  const auto bits = reinterpret<std::uint32_t>(value);
  const std::uint32_t size = bits & 0x7FFFFFFF;
  if (size > 0x7F800000) return 0x7E00;
  std::uint32_t half = 0x7C00;
  if (size < (113U << 23)) {
    // Floats just above 0.5 are 2^-24 apart, as subnormal halves are: the addition rounds.
    half = reinterpret<std::uint32_t>(reinterpret<float>(size) + 0.5F) & 0x7FF;
  } else if (size < (143U << 23)) {
    half = round_off(size - (112U << 23), 13);
  }
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | half);
}

/// A float from which a narrower type rounds as it would from `value` itself: an inexact result
/// gets an odd last bit, so that it never looks like a tie.
template <class T>
STOKER_PORTABLE float before_narrowing(T value) {
  const auto nearest = static_cast<float>(value);
  if constexpr (std::is_same_v<T, double>) {
    auto bits = reinterpret<std::uint32_t>(nearest);
    if (value == value && nearest != value && bits % 2 == 0) {
      bits += (nearest < value) == (value > 0) ? 1 : -1;
    }
    return reinterpret<float>(bits);
  }
  return nearest;
}

/// Whether `convert<To>` keeps the value. Only integer types refuse any: fractions, NaN and
/// whatever lies outside their range.
template <class To, class From>
STOKER_PORTABLE bool fits(From value) {
  if constexpr (!std::is_integral_v<To> || std::is_same_v<To, bool>) {
    return true;
  } else if constexpr (std::is_integral_v<From>) {
    const auto narrowed = static_cast<To>(value);
    return static_cast<From>(narrowed) == value && (narrowed > 0) == (value > 0);
  } else {
    constexpr auto kHalf = static_cast<From>(std::uint64_t{1} << (8 * sizeof(To) - 1));
    const bool within =
        std::is_signed_v<To> ? value >= -kHalf && value < kHalf : value >= 0 && value < 2 * kHalf;
    return within && static_cast<From>(static_cast<To>(value)) == value;
  }
}

/// Converts an arithmetic value that `fits`, rounding once, to nearest even.
template <class To, class From>
STOKER_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<To, Float16>) {
    return reinterpret<To>(float16_bits(before_narrowing(value)));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return reinterpret<To>(bfloat16_bits(before_narrowing(value)));
  } else if constexpr (std::is_floating_point_v<To>) {
    return canonical(static_cast<To>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace stoker::kernels
