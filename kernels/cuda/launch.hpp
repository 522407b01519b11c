#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <stoker/device.hpp>

#include "kernels/cuda/grid.hpp"
#include "kernels/portable.hpp"

// Only .cu files include this. nvcc makes real kernels of them. A C++ compiler makes host functions
// of the same text, which the tests' simulated runtime runs.

namespace stoker::kernels {

/// One thread's share of a launch.
template <class Body>
struct GridStride {
  STOKER_PORTABLE void operator()(std::int64_t thread, std::int64_t threads) const {
    for (std::int64_t i = thread; i < count; i += threads) body(i);
  }

  Body body;
  std::int64_t count;
};

#ifdef __CUDACC__
template <class Work>
__global__ void __launch_bounds__(kBlockThreads) entry_of(Work work) {
  work(std::int64_t{blockIdx.x} * kBlockThreads + threadIdx.x,
       std::int64_t{gridDim.x} * kBlockThreads);
}
#else
template <class Work>
inline constexpr HostEntry entry_of{
    sizeof(Work), [](const void* work, std::int64_t thread, std::int64_t threads) {
      (*static_cast<const Work*>(work))(thread, threads);
    }};
#endif

/// Queues `body(i)` for each `i` in [0, count), in any order, on the GPU of the caller's
/// `DeviceScope`. Neighbouring threads get neighbouring `i`. `body` is a plain struct that holds
/// every pointer it follows, with a STOKER_PORTABLE call operator. It never asserts, which would
/// poison the trainer's context, but reports bad input through a flag.
template <class Body>
void launch(Stream stream, std::int64_t count, const Body& body,
            std::int64_t max_threads = kMaxThreads) {
  static_assert(std::is_trivially_copyable_v<Body> && alignof(Body) <= alignof(std::max_align_t));
  if (count <= 0) return;
  const std::int64_t blocks = (std::min(count, max_threads) + kBlockThreads - 1) / kBlockThreads;
  GridStride<Body> work{body, count};
  launch_grid(stream, reinterpret_cast<const void*>(&entry_of<GridStride<Body>>), blocks, &work);
}

}  // namespace stoker::kernels
