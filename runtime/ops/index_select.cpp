#include "runtime/ops/index_select.hpp"

#include <algorithm>

#include "kernels/cpu/copy.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/parallel.hpp"
#include "runtime/tensor/dtype.hpp"
#include "runtime/tensor/shape.hpp"

namespace stoker {
namespace detail {
namespace {

Tensor gather_on_host(const Tensor& rows, const Tensor& indices) {
  const Tensor ids = checked_indices(indices, count_rows(rows));
  Tensor result = Tensor::empty(join(ids.shape(), row_shape(rows.shape())), rows.dtype());
  if (result.bytes() == 0) return result;

  const std::int64_t row_bytes = result.bytes() / ids.elements();
  const kernels::Runs runs{
      .from = kernels::Addresses<const std::byte>::indexed(memory_of(rows).data(), row_bytes,
                                                           ids.view<const std::int64_t>().data()),
      .to = kernels::Addresses<std::byte>::strided(memory_of(result).data(), row_bytes),
      .values = {row_bytes}};
  const std::int64_t grain = std::max<std::int64_t>(1, kGatherTaskBytes / row_bytes);
  parallel_for(ids.elements(), grain, [&](std::int64_t begin, std::int64_t end) {
    kernels::copy_runs(runs, 1, begin, end, result.bytes());
  });
  return result;
}

}  // namespace

std::int64_t count_rows(const Tensor& rows) {
  if (rows.rank() == 0) fail("a single value has no rows. Give an array with at least one axis.");
  return rows.shape()[0];
}

void check_index_type(const Tensor& indices) {
  const DType dtype = indices.dtype();
  if (dtype != DType::int32 && dtype != DType::int64) {
    fail("indices must be int32 or int64, not {}", to_string(dtype));
  }
  if (reinterpret_cast<std::uintptr_t>(indices.data()) % size_of(dtype) != 0) {
    fail("the indices' memory is not aligned for {}", to_string(dtype));
  }
}

Tensor checked_indices(const Tensor& indices, std::int64_t rows) {
  check_index_type(indices);
  Tensor wide = indices;
  if (indices.dtype() == DType::int32) {
    wide = Tensor::empty(indices.shape(), DType::int64);
    std::ranges::copy(indices.view<const std::int32_t>(), wide.view<std::int64_t>().begin());
  }
  const auto ids = wide.view<const std::int64_t>();
  const auto bad = std::ranges::find_if(ids, [&](std::int64_t id) { return id < 0 || id >= rows; });
  if (bad != ids.end()) {
    fail<DataError>("index {} (at position {}) is out of range for {} rows", *bad,
                    bad - ids.begin(), rows);
  }
  return wide;
}

void refuse_pageable_rows(Device indices) {
  fail(
      "the indices are on {}, which cannot read rows in host memory that is not pinned. Move the "
      "rows to the GPU with FeatureStorage::to, or pin them with FeatureStorage::pin.",
      to_string(indices));
}

}  // namespace detail

Tensor gather_row(const Tensor& rows, const Tensor& indices, Stream stream) {
  if (rows.device().is_cpu() && indices.device().is_cpu()) {
    return detail::gather_on_host(rows, indices);
  }
  return detail::gather_on_gpu(rows, indices, indices.device(), {.stream = stream}).wait();
}

Scalar value_at(const Tensor& tensor, std::int64_t index, Stream stream) {
  if (index < 0 || index >= tensor.elements()) {
    detail::fail<DataError>("index {} is out of range for {} values", index, tensor.elements());
  }
  Tensor value = tensor.alias(index * size_of(tensor.dtype()), {}, tensor.dtype());
  if (value.device().is_cuda()) value = async_copy(value, Device::cpu(), stream).wait();
  return detail::decode(detail::memory_of(value).data(), value.dtype());
}

}  // namespace stoker
