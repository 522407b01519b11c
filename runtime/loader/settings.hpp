#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include <stoker/config.hpp>
#include <stoker/device.hpp>

namespace stoker::detail {

/// The "loader" object: how batches are made, never what they contain.
struct LoaderSettings {
  explicit LoaderSettings(const Setting& loader);

  int workers;
  /// Batches that may be ready or in the making at once.
  int depth;
  Device device;
  std::optional<std::chrono::duration<double>> timeout;
  std::optional<std::int64_t> max_memory;
};

}  // namespace stoker::detail
