#pragma once

#include <cstdint>

#include <stoker/tensor.hpp>

namespace stoker::benchmark {

/// Queues a kernel whose time is proportional to `turns`. It works on the first 8 bytes of a tensor
/// on a GPU, and leaves the memory bus and the link free.
void keep_busy(const Tensor& tensor, std::int64_t turns, Stream stream);

}  // namespace stoker::benchmark
