#pragma once

#include <cstdint>
#include <optional>

namespace stoker::test {

/// What the process has asked of the simulated CUDA runtime, counted when it asked.
struct Counters {
  std::int64_t allocations = 0;
  std::int64_t registrations = 0;
  std::int64_t launches = 0;
  std::int64_t copied_bytes = 0;

  std::int64_t live_device_bytes = 0;
  std::int64_t live_pinned_bytes = 0;
  /// Streams and events.
  std::int64_t live_handles = 0;
};

/// Nothing on hardware.
std::optional<Counters> counters();

}  // namespace stoker::test
