// Each algorithm of CUB takes seconds to compile, so each is used for one type, and only here.

#include "kernels/cuda/cub.hpp"

#ifdef __CUDACC__

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <string>

#include <stoker/error.hpp>

namespace stoker::kernels {
namespace {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw DeviceError(std::string("CUDA cannot sort or scan: ") + cudaGetErrorString(status));
}

/// Without memory, an algorithm only says how much it needs.
template <class Algorithm>
void run(const Workspace& workspace, const Algorithm& algorithm) {
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes));
  check(algorithm(workspace(bytes), bytes));
}

}  // namespace

void sort_pairs(Stream stream, Pairs from, Pairs to, std::int64_t count, int bits,
                const Workspace& workspace) {
  run(workspace, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(memory, bytes, from.keys, to.keys, from.positions,
                                           to.positions, count, 0, bits, stream);
  });
}

void exclusive_sum(Stream stream, std::int64_t* values, std::int64_t count,
                   const Workspace& workspace) {
  run(workspace, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(memory, bytes, values, values, count, stream);
  });
}

}  // namespace stoker::kernels

#else  // The simulated runtime cannot run CUB. One of its threads stands in for each call.

#include <algorithm>
#include <numeric>

#include "kernels/cuda/launch.hpp"

namespace stoker::kernels {
namespace {

struct SortPairs {
  void operator()(std::int64_t /*i*/) const {
    std::iota(order, order + count, std::int64_t{0});
    std::stable_sort(order, order + count, [this](std::int64_t a, std::int64_t b) {
      return from.keys[a] << (64 - bits) < from.keys[b] << (64 - bits);
    });
    for (std::int64_t i = 0; i < count; ++i) {
      to.keys[i] = from.keys[order[i]];
      to.positions[i] = from.positions[order[i]];
    }
  }

  Pairs from;
  Pairs to;
  std::int64_t* order;
  std::int64_t count;
  int bits;
};

struct ExclusiveSum {
  void operator()(std::int64_t /*i*/) const {
    std::exclusive_scan(values, values + count, values, std::int64_t{0});
  }

  std::int64_t* values;
  std::int64_t count;
};

}  // namespace

void sort_pairs(Stream stream, Pairs from, Pairs to, std::int64_t count, int bits,
                const Workspace& workspace) {
  auto* const order = static_cast<std::int64_t*>(workspace(count * sizeof(std::int64_t)));
  launch(stream, 1, SortPairs{from, to, order, count, bits});
}

void exclusive_sum(Stream stream, std::int64_t* values, std::int64_t count,
                   const Workspace& /*workspace*/) {
  launch(stream, 1, ExclusiveSum{values, count});
}

}  // namespace stoker::kernels

#endif
