#pragma once

#include <string_view>

#include <stoker/device.hpp>
#include <stoker/shape.hpp>
#include <stoker/tensor.hpp>

namespace stoker {

/// A matrix given by its entries, in any order. Entries at one place add up. It is sorted when it
/// is made, so keep it for as long as its indices hold. Devices and streams are as in ops.hpp.
class SparseMatrix {
 public:
  /// `format` must be "coo": `indices` is int32 or int64 [2, N], rows and then columns, and
  /// `values` is [N]. Both are shared. The values may change between products, and the indices may
  /// not.
  SparseMatrix(std::string_view format, Tensor indices, Tensor values, const Shape& shape,
               Stream stream = nullptr);

  const Tensor& indices() const { return indices_; }
  const Tensor& values() const { return values_; }
  const Shape& shape() const { return shape_; }

 private:
  friend Tensor matmul(const SparseMatrix& matrix, const Tensor& dense, Stream stream);

  Tensor indices_;
  Tensor values_;
  Shape shape_;
  /// The entries sorted by row, where each row starts among them, and each entry's column.
  Tensor by_row_;
  Tensor row_offsets_;
  Tensor columns_;
};

/// [R, C] times [C, ...] of the same dtype gives [R, ...], with the types of `sum`.
Tensor matmul(const SparseMatrix& matrix, const Tensor& dense, Stream stream = nullptr);

}  // namespace stoker
