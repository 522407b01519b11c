#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <stoker/device.hpp>

namespace stoker::detail {

/// Every array that Stoker lays out starts on a multiple of this, the unit of a GPU's reads.
inline constexpr std::int64_t kAlignment = 128;

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Aligned memory, not initialised. A large block on the host gets huge pages, which spare random
/// reads most of their page-table walks. On a GPU, any stream may use the memory at once, and it is
/// freed after the work queued on the legacy stream by then.
std::shared_ptr<std::byte> allocate(std::int64_t bytes, Device device = Device::cpu());

/// GPU memory that exists from this point of stream `first` on. When its last owner lets go, it is
/// freed after the work queued on `last` by then. Neither step makes the host or the GPU wait.
std::shared_ptr<std::byte> allocate_in_order(std::int64_t bytes, Device device, Stream first,
                                             Stream last);

}  // namespace stoker::detail
