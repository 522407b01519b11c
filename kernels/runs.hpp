#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "kernels/portable.hpp"

namespace stoker::kernels {

/// Where each of several records starts. Regular arrangements need no pointer per record.
template <class Byte>
struct Addresses {
  /// `stride` bytes apart.
  static Addresses strided(Byte* base, std::int64_t stride) { return {base, stride}; }
  /// At the given multiples of `stride`.
  static Addresses indexed(Byte* base, std::int64_t stride, const std::int64_t* index) {
    return {base, stride, index};
  }
  /// Anywhere.
  static Addresses listed(Byte* const* list) { return {nullptr, 0, nullptr, list}; }

  STOKER_PORTABLE Byte* operator[](std::int64_t i) const {
    if (list != nullptr) return list[i];
    return base + offset(i);
  }

  /// The bytes from `base`, unless the addresses are listed.
  STOKER_PORTABLE std::int64_t offset(std::int64_t i) const {
    return (index != nullptr ? index[i] : i) * stride;
  }

  STOKER_PORTABLE bool is_strided() const { return index == nullptr && list == nullptr; }

  Byte* base = nullptr;
  std::int64_t stride = 0;
  const std::int64_t* index = nullptr;
  Byte* const* list = nullptr;
};

/// A number for each of several records, or one for all of them.
struct Counts {
  STOKER_PORTABLE std::int64_t operator[](std::int64_t i) const {
    return each != nullptr ? each[i] : all;
  }

  std::int64_t all = 0;
  const std::int64_t* each = nullptr;
};

/// Stretches of consecutive values, to be copied or converted.
struct Runs {
  /// Calls `visit` on each pointer to a number per run, for moving those arrays.
  template <class Visit>
  void for_each_array(const Visit& visit) {
    for (const std::int64_t** array :
         {&from.index, &to.index, &values.each, &per_channel.each, &first.each}) {
      if (*array != nullptr) visit(*array);
    }
  }

  Addresses<const std::byte> from;
  Addresses<std::byte> to;
  Counts values;

  /// For operands that differ by channel: value `j` of run `i` is in channel
  /// `(first[i] + j) / per_channel[i] % channels`.
  Counts per_channel{1};
  Counts first{};
};

}  // namespace stoker::kernels
