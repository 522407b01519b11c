#include <atomic>
#include <thread>
#include <vector>

#include "runtime/base/parallel.hpp"
#include "runtime/base/tasks.hpp"

namespace stoker::detail {

// For ThreadSanitizer, which cannot see the synchronisation inside a prebuilt oneTBB.
void run_tasks(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  std::atomic<std::int64_t> next = 0;
  const auto drain = [&] {
    for (std::int64_t number = next++; number < count; number = next++) task(number);
  };
  std::vector<std::jthread> threads;
  for (int i = 1; i < usable_cpus(); ++i) threads.emplace_back(drain);
  drain();
}

}  // namespace stoker::detail
