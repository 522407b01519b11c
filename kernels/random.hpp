#pragma once

#include <cstdint>

#include "kernels/portable.hpp"

// Stored loader states rely on every constant in this file.

namespace stoker::kernels {

/// 2^64 divided by the golden ratio: steps of it visit all values, far apart.
inline constexpr std::uint64_t kGoldenStep = 0x9E3779B97F4A7C15;

/// A bijection in which each input bit flips each output bit half the time (Stafford's variant 13).
STOKER_PORTABLE constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// Hashes `part` into `key`. The order of the parts matters.
STOKER_PORTABLE constexpr std::uint64_t combine(std::uint64_t key, std::uint64_t part) {
  return scramble(key + scramble(part + kGoldenStep));
}

/// The random numbers of one key, in integer arithmetic that is the same everywhere.
class Draws {
 public:
  STOKER_PORTABLE explicit constexpr Draws(std::uint64_t key) : counter_(key) {}

  STOKER_PORTABLE constexpr std::uint64_t bits() { return scramble(counter_ += kGoldenStep); }

  /// Uniform in [0, bound), with a bias below bound / 2^64.
  STOKER_PORTABLE constexpr std::int64_t below(std::int64_t bound) {
    return static_cast<std::int64_t>(
        (static_cast<__uint128_t>(bits()) * static_cast<std::uint64_t>(bound)) >> 64);
  }

  /// Uniform in [0, 1).
  STOKER_PORTABLE constexpr double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

 private:
  std::uint64_t counter_;
};

}  // namespace stoker::kernels
