#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <stoker/features.hpp>

namespace stoker::detail {

/// The host gathers about this much in one task.
inline constexpr std::int64_t kGatherTaskBytes = std::int64_t{128} << 10;

/// The number of rows of an array. Throws for a single value.
std::int64_t count_rows(const Tensor& rows);

/// Throws unless `indices` are aligned int32 or int64 values.
void check_index_type(const Tensor& indices);

/// Host indices as int64, in place if they are. Throws a `DataError` for one outside [0, rows).
Tensor checked_indices(const Tensor& indices, std::int64_t rows);

/// The error for indices on a GPU that cannot read the rows.
[[noreturn]] void refuse_pageable_rows(Device indices);

/// Starts a gather by a kernel, on the GPU of `rows` or, if these are pinned, of `indices`. The
/// future reports an index that is out of range.
Future gather_on_gpu(const Tensor& rows, const Tensor& indices, Device device,
                     const FetchOptions& options);

inline std::span<std::byte> memory_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data()), static_cast<std::size_t>(tensor.bytes())};
}

}  // namespace stoker::detail
