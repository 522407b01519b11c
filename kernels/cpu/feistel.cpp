#include "kernels/cpu/feistel.hpp"

#include <algorithm>
#include <bit>

#include "kernels/random.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/feistel.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

// Stored loader states rely on every constant in this file. The loops are plain 32-bit arithmetic,
// which the compiler vectorises for each of Highway's targets.

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::HWY_NAMESPACE {

/// Only the high bits of the result are well mixed.
HWY_INLINE std::uint32_t hash(std::uint32_t x, std::uint64_t key) {
  x = (x ^ static_cast<std::uint32_t>(key)) * 0x9E3779B1U;
  x ^= x >> 15;
  return (x + static_cast<std::uint32_t>(key >> 32)) * 0x85EBCA6BU;
}

template <std::size_t Count>
HWY_INLINE void run_rounds(const Feistel& network, std::int64_t* values) {
  const int low_bits = network.low_bits;
  const std::uint32_t low_mask = (1U << low_bits) - 1;
  const std::uint32_t high_count = network.high_count;
  std::array<std::uint32_t, Count> low;
  std::array<std::uint32_t, Count> high;
  for (std::size_t i = 0; i < Count; ++i) {
    low[i] = static_cast<std::uint32_t>(values[i]) & low_mask;
    high[i] = static_cast<std::uint32_t>(static_cast<std::uint64_t>(values[i]) >> low_bits);
  }
  for (int round = 0; round < Feistel::kRounds; round += 2) {
    for (std::size_t i = 0; i < Count; ++i) {
      const std::uint64_t spread = std::uint64_t{hash(low[i], network.keys[round])} * high_count;
      const std::uint32_t sum = high[i] + static_cast<std::uint32_t>(spread >> 32);
      high[i] = std::min(sum, sum - high_count);
      low[i] = (low[i] + (hash(high[i], network.keys[round + 1]) >> (32 - low_bits))) & low_mask;
    }
  }
  for (std::size_t i = 0; i < Count; ++i) values[i] = std::int64_t{high[i]} << low_bits | low[i];
}

void permute_all(const Feistel& network, std::span<std::int64_t> values) {
  constexpr std::size_t kBlock = 64;
  const std::size_t whole = values.size() / kBlock * kBlock;
  for (std::size_t i = 0; i < whole; i += kBlock) run_rounds<kBlock>(network, &values[i]);
  if (whole < values.size()) {
    std::array<std::int64_t, kBlock> last{};
    std::ranges::copy(values.subspan(whole), last.begin());
    run_rounds<kBlock>(network, last.data());
    std::copy_n(last.begin(), values.size() - whole, &values[whole]);
  }
  for (std::int64_t& value : values) {
    while (value >= network.size) run_rounds<1>(network, &value);
  }
}

}  // namespace stoker::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels {

HWY_EXPORT(permute_all);

Feistel::Feistel(std::int64_t size, std::uint64_t key)
    : size(size),
      low_bits(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size - 1)) + 1) / 2),
      high_count(static_cast<std::uint32_t>(((size - 1) >> low_bits) + 1)) {
  Draws draws(key);
  for (std::uint64_t& round_key : keys) round_key = draws.bits();
}

void Feistel::permute(std::span<std::int64_t> values) const {
  HWY_DYNAMIC_DISPATCH(permute_all)(*this, values);
}

}  // namespace stoker::kernels
#endif
