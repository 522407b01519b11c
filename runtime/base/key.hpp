#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/random.hpp"

namespace stoker::detail {

/// What a key is for. The numbers decide batch orders that checkpoints rely on: never change one.
enum class Purpose : std::uint8_t {
  shuffle = 1,
  split = 2,
  transform = 3,
  batch = 4,
  weighted = 5,
  mix = 6,
  window = 7,
  fingerprint = 8,
  neighbors = 16,
  negatives = 17,
  sampled_rows = 18,
};

/// A name for one stream of random numbers, hashed from all that the stream may depend on.
class Key {
 public:
  constexpr Key(std::uint64_t seed, Purpose purpose)
      : bits_(kernels::combine(kernels::combine(0, seed), static_cast<std::uint64_t>(purpose))) {}

  /// The key of one part of this key's subject: an epoch, a position, a field.
  constexpr Key with(std::int64_t part) const {
    return Key(kernels::combine(bits_, static_cast<std::uint64_t>(part)));
  }

  constexpr Key with(std::string_view name) const {
    Key key = with(static_cast<std::int64_t>(name.size()));
    for (const char letter : name) key = key.with(static_cast<unsigned char>(letter));
    return key;
  }

  constexpr std::uint64_t bits() const { return bits_; }
  constexpr kernels::Draws draws() const { return kernels::Draws(bits_); }

 private:
  explicit constexpr Key(std::uint64_t bits) : bits_(bits) {}

  std::uint64_t bits_;
};

}  // namespace stoker::detail
