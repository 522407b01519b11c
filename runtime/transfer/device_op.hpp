#pragma once

#include <cstddef>
#include <optional>

#include <stoker/device.hpp>

#include "kernels/conversion.hpp"
#include "kernels/cuda/runs.hpp"

namespace stoker::detail {

class Layout;

/// Work that the GPU does on a batch after the copy: it gathers or converts records into an array
/// that the host's slot does not have.
struct DeviceOp {
  /// Its operands are in device memory.
  kernels::Conversion conversion;
  /// The numbers per run are in host memory, and the layout sends them along. `to` counts from the
  /// array `output`. `from` counts from the array `input`, or else holds the GPU's own addresses.
  kernels::RunsOnGpu runs;
  std::optional<int> input;
  int output;
  /// For whatever part of the output the runs leave out: one value, repeated.
  std::uint64_t padding = 0;
};

/// Queues a layout's operations on the batch's copy at `image`.
void run_device_ops(const Layout& layout, std::byte* image, Device device, Stream stream);

}  // namespace stoker::detail
