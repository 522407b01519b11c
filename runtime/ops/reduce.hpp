#pragma once

#include <cstdint>

#include "kernels/reduce.hpp"
#include "runtime/ops/executor.hpp"

namespace stoker::detail {

/// The sum or mean of each of `count` groups of the rows of `tensor`. The groups have offsets, and
/// `entries` entries in all.
Tensor reduce_groups(const Executor& on, kernels::Reduction reduction, const Tensor& tensor,
                     const kernels::Groups& groups, std::int64_t count, std::int64_t entries);

}  // namespace stoker::detail
