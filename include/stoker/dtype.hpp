#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace stoker {

/// The type of a tensor's values. `boolean` is spelt "bool" in JSON and in messages.
enum class DType : std::uint8_t {
  boolean,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// An IEEE 754 half-precision value, for storage. Narrowing rounds to nearest even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;

  std::uint16_t bits;
};

/// The upper half of a float32, for storage. Narrowing rounds to nearest even.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;

  std::uint16_t bits;
};

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::is_integral_v<T> || std::is_same_v<const T, const float> ||
    std::is_same_v<const T, const double> || std::is_same_v<const T, const Float16> ||
    std::is_same_v<const T, const BFloat16>;

template <Element T>
inline constexpr DType dtype_of = [] {
  using U = std::remove_cv_t<T>;
  if (std::is_same_v<U, bool>) return DType::boolean;
  if (std::is_same_v<U, Float16>) return DType::float16;
  if (std::is_same_v<U, BFloat16>) return DType::bfloat16;
  if (std::is_same_v<U, float>) return DType::float32;
  if (std::is_same_v<U, double>) return DType::float64;
  if (sizeof(U) == 1) return std::is_signed_v<U> ? DType::int8 : DType::uint8;
  if (sizeof(U) == 2) return std::is_signed_v<U> ? DType::int16 : DType::uint16;
  if (sizeof(U) == 4) return std::is_signed_v<U> ? DType::int32 : DType::uint32;
  return std::is_signed_v<U> ? DType::int64 : DType::uint64;
}();

/// Bytes per value.
constexpr std::int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::uint8:
    case DType::int8:
      return 1;
    case DType::uint16:
    case DType::int16:
    case DType::float16:
    case DType::bfloat16:
      return 2;
    case DType::uint32:
    case DType::int32:
    case DType::float32:
      return 4;
    default:
      return 8;
  }
}

constexpr bool is_integer(DType dtype) { return dtype >= DType::uint8 && dtype <= DType::int64; }
constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }

/// The name that JSON and NumPy use, such as "float32".
std::string_view to_string(DType dtype);

}  // namespace stoker
