#pragma once

#include <cstddef>
#include <cstdint>

#include <stoker/device.hpp>

struct CUevent_st;

/// All that Stoker asks of CUDA. The build supplies either cuda.cpp or cuda_absent.cpp. Prefer the
/// owning types of this folder. All but the first two functions need a `DeviceScope`, and a failure
/// is a `DeviceError`.
namespace stoker::detail::cuda {

using EventHandle = CUevent_st*;

/// Makes a GPU current on this thread and relaxes its capture mode. Returns what `leave` needs.
int enter(Device device);
void leave(int capture_mode) noexcept;

Stream create_stream();
void destroy(Stream stream);
void wait(Stream stream, EventHandle event);

EventHandle create_event();
void destroy(EventHandle event);
void record(EventHandle event, Stream stream);
void synchronize(EventHandle event);

std::byte* allocate(std::int64_t bytes, Device device, Stream stream);
void release(std::byte* memory, Stream stream);

/// False if the driver will not pin this kind of memory, or someone else has.
bool register_pages(const std::byte* first, std::int64_t bytes);
void unregister_pages(const std::byte* first);
std::byte* address_on_device(const std::byte* pinned);

/// Memory on the host must lie within one registration.
void copy(void* to, Device to_device, const void* from, Device from_device, std::int64_t bytes,
          Stream stream);

}  // namespace stoker::detail::cuda
