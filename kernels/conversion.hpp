#pragma once

#include <cstdint>

#include <stoker/dtype.hpp>

#include "kernels/portable.hpp"

namespace stoker::kernels {

/// Arithmetic on one value `x`, with operands `a` and `b`.
enum class Operation : std::uint8_t {
  scale,      ///< x * a
  normalize,  ///< (x - a) / b
};

/// What happens to each value on its way into a batch, as plain data: it is read as `from`, taken
/// through the operations as `work`, and written as `to`.
struct Conversion {
  static constexpr int kMaxOperations = 16;
  /// Each operand's channels are followed by this many repeats of them, so that a vector of
  /// operands can be loaded from any channel on.
  static constexpr std::int64_t kRepeats = 64;

  /// Operand `a` (0) or `b` (1) of an operation, by channel.
  template <class Work>
  STOKER_PORTABLE const Work* operand(int operation, int which) const {
    return static_cast<const Work*>(operands) + (2 * operation + which) * (channels + kRepeats);
  }

  STOKER_PORTABLE bool is_copy() const { return count == 0 && from == to; }

  DType from = DType::float32;
  DType work = DType::float32;  ///< float32, float64, int64 or uint64.
  DType to = DType::float32;
  int count = 0;
  Operation operations[kMaxOperations] = {};  // NOLINT(*-c-arrays): device code has no std::array.
  std::int64_t channels = 1;
  const void* operands = nullptr;
};

/// Calls `body(Work{})` with the C++ type of `Conversion::work`.
template <class Body>
STOKER_PORTABLE decltype(auto) dispatch_work(DType work, Body&& body) {
  if (work == DType::float32) return body(float{});
  if (work == DType::float64) return body(double{});
  if (work == DType::int64) return body(std::int64_t{});
  return body(std::uint64_t{});
}

template <class Work>
STOKER_PORTABLE Work operate(Operation operation, Work x, Work a, Work b) {
  switch (operation) {
    case Operation::scale:
      return x * a;
    case Operation::normalize:
      return (x - a) / b;
  }
  return x;
}

}  // namespace stoker::kernels
