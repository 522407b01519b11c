#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include <stoker/device.hpp>

#include "kernels/ordering.hpp"

// All that Stoker asks of CUB. Each call queues its work on the GPU of the caller's `DeviceScope`.

namespace stoker::kernels {

/// Gives that many bytes of GPU memory, which last until the queued work is done.
using Workspace = std::function<void*(std::size_t)>;

/// Sorts stably by the low `bits` bits of the keys.
void sort_pairs(Stream stream, Pairs from, Pairs to, std::int64_t count, int bits,
                const Workspace& workspace);

/// Replaces each value by the sum of those before it.
void exclusive_sum(Stream stream, std::int64_t* values, std::int64_t count,
                   const Workspace& workspace);

}  // namespace stoker::kernels
