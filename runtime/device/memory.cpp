#include "runtime/device/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

constexpr std::int64_t kHugePage = std::int64_t{2} << 20;

std::shared_ptr<std::byte> allocate_on_host(std::int64_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, std::max(bytes, kAlignment)) != 0) {
    fail("out of memory: cannot allocate {} bytes", bytes);
  }
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), std::free};
}

}  // namespace

std::shared_ptr<std::byte> allocate(std::int64_t bytes, Device device) {
  if (device.is_cuda()) fail<DeviceError>("this build of Stoker has no CUDA");
  return allocate_on_host(bytes);
}

}  // namespace stoker::detail
