#pragma once

#include <cstddef>

#include <stoker/scalar.hpp>

#include "runtime/tensor/dtype.hpp"

namespace stoker::detail {

/// The value that fills a batch where there is no record.
class Padding {
 public:
  /// Throws a `ConfigError` if `dtype` cannot hold `value`.
  Padding(const Scalar& value, DType dtype);

  /// Fills [begin, end), which is aligned for the dtype.
  void write(std::byte* begin, std::byte* end) const;

 private:
  ValueBytes bytes_{};
  std::int64_t size_;
  /// As 0 and -1 are, in any type.
  bool one_byte_repeated_ = false;
};

}  // namespace stoker::detail
