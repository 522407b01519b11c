#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <variant>

namespace stoker {

/// A number of any type, held exactly: 2^53 + 1 stays an integer.
class Scalar {
 public:
  using Value = std::variant<std::int64_t, std::uint64_t, double>;

  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Scalar(T value)  // NOLINT(google-explicit-constructor): stands wherever a number does.
      : value_(static_cast<Widest<T>>(value)) {}

  const Value& value() const { return value_; }

 private:
  template <class T>
  using Widest =
      std::conditional_t<std::is_floating_point_v<T>, double,
                         std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>;

  Value value_;
};

std::string to_string(const Scalar& scalar);

}  // namespace stoker
