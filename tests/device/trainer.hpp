#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <stoker/device.hpp>

#include "runtime/device/stream.hpp"

namespace stoker::test {

/// Stands in for a trainer: kernels on a stream of its own read GPU memory, and the host learns
/// only at the end what they saw.
class Trainer {
 public:
  explicit Trainer(Device device = Device::cuda());
  ~Trainer() { stream_.wait(); }

  Stream stream() const { return stream_.get(); }

  /// Queues a kernel that keeps a real GPU busy for some tens of milliseconds. The lazy simulation
  /// is slower still: it runs nothing until it must.
  void dawdle();
  /// Queues a kernel that copies, on a grid so small that its threads take several turns.
  void copy(const void* from, void* to, std::int64_t bytes);
  /// Queues a kernel that reads memory, 4 MiB at most over all calls.
  void read(const void* memory, std::int64_t bytes);

  /// Waits for the kernels, and gives all that they read since the last call.
  template <class T = std::int64_t>
  std::vector<T> seen() {
    stream_.wait();
    const auto* first = reinterpret_cast<const T*>(log_.get());
    return {first, first + std::exchange(logged_, 0) / sizeof(T)};
  }

 private:
  detail::OwnedStream stream_;
  /// Pinned beforehand, since pinning may synchronise a real GPU and so hide a race.
  std::shared_ptr<std::byte> log_;
  std::byte* log_on_device_;
  std::int64_t logged_ = 0;
};

}  // namespace stoker::test
