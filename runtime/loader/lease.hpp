#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <stoker/batch.hpp>
#include <stoker/device.hpp>

#include "runtime/loader/slot_pool.hpp"
#include "runtime/order/schedule.hpp"

namespace stoker::detail {

class Feed;

/// What a `Batch` holds.
struct Lease {
  SlotPool::Loan slot;
  Step step;
  std::uint64_t seed;
  Device device;
  /// Not const: converting a weak pointer locks it, and a worker that did so last would have to
  /// destroy the feed, and so join itself.
  std::weak_ptr<Feed> feed;
  /// The slot's copy, if `device` is a GPU.
  std::shared_ptr<std::byte> on_device{};
  std::vector<SkippedRecord> skipped{};
};

}  // namespace stoker::detail
