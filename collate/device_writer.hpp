#pragma once

#include <optional>

#include <stoker/tensor.hpp>

#include "collate/arithmetic.hpp"
#include "collate/collator.hpp"
#include "runtime/transfer/device_op.hpp"

namespace stoker::detail {

/// Leaves an `Arithmetic` that cannot fail to a GPU.
class DeviceWriter {
 public:
  DeviceWriter(const Arithmetic& arithmetic, Device device);

  /// The operation that takes `rows` to their places, and pads around them.
  DeviceOp op(const Rows& rows, const Arrangement& arrangement, Scratch& scratch) const;

 private:
  Tensor operands_;
  kernels::Conversion conversion_;
  std::optional<int> channel_axis_;
};

}  // namespace stoker::detail
