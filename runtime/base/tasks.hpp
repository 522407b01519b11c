#pragma once

#include <cstdint>
#include <functional>

namespace stoker::detail {

/// Runs `task(0)` to `task(count - 1)` on the usable CPUs, and waits for them. Tasks do not throw.
/// This is the one use of oneTBB, so that a ThreadSanitizer build can link plain threads instead.
void run_tasks(std::int64_t count, const std::function<void(std::int64_t)>& task);

}  // namespace stoker::detail
