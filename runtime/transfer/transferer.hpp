#pragma once

#include <cstddef>
#include <memory>

#include <stoker/device.hpp>

#include "runtime/transfer/layout.hpp"
#include "runtime/transfer/slot.hpp"

namespace stoker::detail {

/// A batch on its way to a device. Dropping it undelivered frees its device buffer for reuse.
class Shipment {
 public:
  /// Makes `stream` wait for the copy, and returns the device's image of the slot. When the last
  /// owner lets go, on any thread, the buffer is reused after the work queued on `stream` so far.
  std::shared_ptr<std::byte> deliver(Stream stream) &&;
};

/// Copies slots to one GPU on a stream of its own, into buffers that it reuses.
class Transferer {
 public:
  /// Throws a `DeviceError` that says why, if the GPU cannot be used.
  explicit Transferer(Device device);

  /// Starts to copy the batch in `slot`, pinning the slot the first time. Thread-safe.
  Shipment send(Slot& slot, const Layout& layout);
};

}  // namespace stoker::detail
