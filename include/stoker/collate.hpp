#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <stoker/scalar.hpp>
#include <stoker/tensor.hpp>

namespace stoker {

enum class CollateMode {
  stack,     ///< Records of one shape become [B, ...].
  concat,    ///< [L, ...] become [sum L, ...].
  pad,       ///< [L, ...] become [B, max L, ...].
  pad2d,     ///< [H, W, ...] become [B, max H, max W, ...].
  padimage,  ///< [..., H, W] become [B, ..., max H, max W].
};

/// The side on which padding goes.
enum class Side { right, left };

struct CollateOptions {
  CollateMode mode = CollateMode::stack;
  /// The value of padding. An integer type must hold it exactly.
  Scalar fill = 0;
  Side side = Side::right;
  /// Whether to make `Collated::mask`.
  bool mask = false;
  /// Padded extents round up to a multiple of this.
  std::int64_t multiple = 1;
  /// Longer records keep their start.
  std::optional<std::int64_t> max_length{};
  /// Pads to exactly this; a longer record is an error.
  std::optional<std::int64_t> length{};
  /// Where the results go; by default, where the first record is.
  std::optional<Device> device{};
  /// Where the caller works: on `device`, or if that is the CPU, on the first record's GPU. Records
  /// there are read after the work queued so far; on other GPUs, after that of the legacy stream.
  Stream stream = nullptr;
};

/// A tensor that the mode does not make is empty.
struct Collated {
  Tensor data;
  Tensor lengths;  ///< int64 [B], or [B, 2] for `pad2d` and `padimage`.
  Tensor offsets;  ///< int64 [B + 1], for `concat`.
  Tensor mask;     ///< bool [B, max L] or [B, max H, max W], true on data.
};

/// Joins one or more records of one dtype, as a pipeline's field does. They may lie on any devices.
/// The results are complete when it returns.
Collated collate(std::span<const Tensor> records, const CollateOptions& options = {});

}  // namespace stoker
