#pragma once

#include <cstdint>
#include <type_traits>

#include <stoker/dtype.hpp>

#include "kernels/array.hpp"

namespace stoker::kernels {

enum class Reduction : std::uint8_t { sum, mean, max };

/// The type in which values of `T` are reduced, and in which the results are written.
template <class T>
using Total =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<std::is_unsigned_v<T> && !std::is_same_v<T, bool>,
                                          std::uint64_t, std::int64_t>,
                       std::conditional_t<std::is_same_v<T, double>, double, float>>;

/// Which input rows make each output row: a range of entries, each of which names a row.
struct Groups {
  /// The most entries in a group without `offsets`. Reducing such pieces again and again spreads
  /// a long axis over many threads, and keeps the rounding error of its sum small.
  static constexpr std::int64_t kPiece = 128;

  STOKER_PORTABLE std::int64_t pieces() const { return length > 0 ? (length - 1) / kPiece + 1 : 1; }

  /// Group `i` is the entries [offsets[i], offsets[i + 1]). If null, each `length` entries are cut
  /// into `pieces()` groups.
  const std::int64_t* offsets = nullptr;
  std::int64_t length = 0;
  /// The entry at each place of those ranges; if null, the place itself.
  const std::int64_t* entries = nullptr;
  /// Each entry's row; if null, the entry itself.
  const std::int64_t* rows = nullptr;
  /// Each entry's factor in a sum, of the input's type; if null, 1.
  const void* weights = nullptr;
};

/// Reduces groups of rows of `width` values, each in the order of its entries, so that the result
/// does not depend on the threads. One call does `kTile` columns of one group: one on a GPU, where
/// neighbouring threads then read neighbouring values, and many on a CPU, which vectorises them.
template <int kTile>
struct Reduce {
  STOKER_PORTABLE std::int64_t tiles() const { return (width + kTile - 1) / kTile; }

  STOKER_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t group = i / tiles();
    const std::int64_t column = i % tiles() * kTile;
    dispatch(dtype, [&](auto type) { reduce<typename decltype(type)::type>(group, column); });
  }

  template <class T>
  STOKER_PORTABLE void reduce(std::int64_t group, std::int64_t column) const {
    using Work = Total<T>;
    const std::int64_t columns = kTile > 1 && width - column < kTile ? width - column : kTile;
    const auto [begin, end] = range_of(group);
    Work totals[kTile];  // NOLINT(*-c-arrays): device code has no std::array.
    for (std::int64_t c = 0; c < columns; ++c) totals[c] = 0;

    for (std::int64_t place = begin; place < end; ++place) {
      const std::int64_t entry = groups.entries != nullptr ? groups.entries[place] : place;
      const std::int64_t row = groups.rows != nullptr ? groups.rows[entry] : entry;
      const T* const values = static_cast<const T*>(from) + row * width + column;
      if (reduction == Reduction::max) {
        for (std::int64_t c = 0; c < columns; ++c) {
          const Work x = value_at<T>(values, c);
          totals[c] = place == begin || x > totals[c] || x != x ? x : totals[c];
        }
        continue;
      }
      const Work weight = groups.weights != nullptr ? value_at<T>(groups.weights, entry) : 1;
      for (std::int64_t c = 0; c < columns; ++c) {
        totals[c] = add_product<Work>(totals[c], weight, value_at<T>(values, c));
      }
    }

    Work* const results = static_cast<Work*>(to) + group * width + column;
    if constexpr (std::is_floating_point_v<Work>) {
      const std::int64_t entries = end > begin ? end - begin : 1;
      const auto count = static_cast<Work>(groups.offsets != nullptr ? entries : axis_length);
      if (reduction == Reduction::mean) {
        for (std::int64_t c = 0; c < columns; ++c) totals[c] /= count;
      }
    }
    for (std::int64_t c = 0; c < columns; ++c) results[c] = convert<Work>(totals[c]);
  }

  struct Range {
    std::int64_t begin;
    std::int64_t end;
  };

  STOKER_PORTABLE Range range_of(std::int64_t group) const {
    if (groups.offsets != nullptr) return {groups.offsets[group], groups.offsets[group + 1]};
    const std::int64_t skipped = group % groups.pieces() * Groups::kPiece;
    const std::int64_t begin = group / groups.pieces() * groups.length + skipped;
    const std::int64_t left = groups.length - skipped;
    return {begin, begin + (left < Groups::kPiece ? left : Groups::kPiece)};
  }

  /// Integers wrap around.
  template <class Work>
  STOKER_PORTABLE static Work add_product(Work total, Work a, Work b) {
    using Ring = std::conditional_t<std::is_integral_v<Work>, std::uint64_t, Work>;
    return static_cast<Work>(static_cast<Ring>(total) +
                             static_cast<Ring>(a) * static_cast<Ring>(b));
  }

  const void* from;
  DType dtype;
  std::int64_t width;
  Groups groups;
  /// A mean is for floats only.
  Reduction reduction;
  /// What a mean divides by where there are no offsets.
  std::int64_t axis_length;
  void* to;
};

}  // namespace stoker::kernels
