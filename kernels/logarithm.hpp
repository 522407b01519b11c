#pragma once

#include <cstdint>

#include "kernels/element.hpp"
#include "kernels/portable.hpp"

namespace stoker::kernels {

/// The natural logarithm of 1 + x, within about one unit in the last place. Libraries round it each
/// in their own way; these basic operations give the same bits on any processor.
STOKER_PORTABLE inline double log_one_plus(double x) {
  constexpr std::uint64_t kInfinity = 0x7FF0000000000000;
  constexpr std::uint64_t kRootOfHalf = 0x3FE6A09E667F3BCD;
  // ln 2 in two parts, the first so short that its product with any exponent is exact.
  constexpr double kLogTwo = 0x1.62e42feep-1;
  constexpr double kLogTwoRest = 0x1.a39ef35793c76p-33;

  const double sum = 1 + x;
  if (!(sum > 0))
    return sum == 0 ? -reinterpret<double>(kInfinity) : reinterpret<double>(kDoubleNan);
  if (sum == 1 || reinterpret<std::uint64_t>(sum) == kInfinity) return x;

  // sum = 2^exponent * (1 + f), with 1 + f between the roots of a half and of two.
  const auto exponent =
      static_cast<std::int64_t>(reinterpret<std::uint64_t>(sum) - kRootOfHalf) >> 52;
  const double f = reinterpret<double>(reinterpret<std::uint64_t>(sum) -
                                       (static_cast<std::uint64_t>(exponent) << 52)) -
                   1;
  // ln(1 + f) = 2s + 2s^3/3 + 2s^5/5 + ..., and 2s = f - sf.
  const double s = f / (2 + f);
  double series = 0;
  for (int power = 23; power >= 3; power -= 2) series = (series + 2.0 / power) * (s * s);
  const double lost_in_sum = (x - (sum - 1)) / sum;
  const auto k = static_cast<double>(exponent);
  return k * kLogTwo + (f - (s * (f - series) - (k * kLogTwoRest + lost_in_sum)));
}

}  // namespace stoker::kernels
