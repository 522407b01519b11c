#pragma once

#include <cstdint>

#include "kernels/runs.hpp"

namespace stoker::kernels {

/// Copies the runs [begin, end), whose values have `value_bytes` each. Nothing need be aligned.
/// `total_bytes` is the size of the whole output, of which these runs may be a part: one that no
/// cache can hold is written past the caches.
void copy_runs(const Runs& runs, std::int64_t value_bytes, std::int64_t begin, std::int64_t end,
               std::int64_t total_bytes);

}  // namespace stoker::kernels
