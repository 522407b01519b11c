#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include <stoker/config.hpp>
#include <stoker/device.hpp>

#include "runtime/order/schedule.hpp"

namespace stoker::detail {

/// The "loader" object: how batches are made, never what they contain.
struct LoaderSettings {
  explicit LoaderSettings(const Setting& loader);

  /// `drop_last` is the batch's rule, which is also the default for the tail.
  Sharing sharing(bool drop_last) const {
    return {rank, ranks, accumulate, drop_last, drop_tail.value_or(drop_last)};
  }

  int workers;
  /// Batches that may be ready or in the making at once.
  int depth;
  Device device;
  std::optional<std::chrono::duration<double>> timeout;
  std::optional<std::int64_t> max_memory;

  std::int64_t rank = 0;
  std::int64_t ranks = 1;
  std::int64_t accumulate = 1;
  std::optional<bool> drop_tail;
};

}  // namespace stoker::detail
