#pragma once

#include <cstddef>

#include <stoker/scalar.hpp>

#include "collate/places.hpp"
#include "runtime/tensor/dtype.hpp"

namespace stoker::detail {

/// The value that fills a batch where there is no record.
class Padding {
 public:
  /// Throws a `ConfigError` if `dtype` cannot hold `value`.
  Padding(const Scalar& value, DType dtype);

  const ValueBytes& bytes() const { return bytes_; }

  /// Fills whatever the places leave free of their array, which holds `values` in all.
  void surround(const Places& places, std::int64_t values) const;
  /// Fills [begin, end).
  void write(std::byte* begin, std::byte* end) const;

 private:
  DType dtype_;
  ValueBytes bytes_{};
  /// As 0 and -1 are, in any type.
  bool one_byte_repeated_ = false;
};

}  // namespace stoker::detail
