#pragma once

#include <cstdint>

#include "kernels/runs.hpp"

namespace stoker::kernels {

/// Copies the runs [begin, end), whose values have `value_bytes` each. Nothing need be aligned.
/// `total_bytes` is the size of the whole output, of which these runs may be a part: one that no
/// cache can hold is written past the caches.
void copy_runs(const Runs& runs, std::int64_t value_bytes, std::int64_t begin, std::int64_t end,
               std::int64_t total_bytes);

/// Copies the runs [begin, end) into cells of `runs.to.stride` bytes, and fills the rest of each
/// with `pattern`, which is one value repeated. The filling takes the time in which the next runs
/// are on their way from memory.
void copy_and_pad(const Runs& runs, std::int64_t value_bytes, std::int64_t begin, std::int64_t end,
                  std::uint64_t pattern);

/// Fills memory that is aligned for a value with `pattern`, which is that value repeated.
void fill(std::byte* to, std::int64_t bytes, std::uint64_t pattern);

}  // namespace stoker::kernels
