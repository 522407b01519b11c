#include "runtime/base/parallel.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>

#include "runtime/base/tasks.hpp"

namespace stoker::detail {
namespace {

thread_local bool stays_on_thread = false;

}  // namespace

StayOnThread::StayOnThread(bool enabled)
    : before_(std::exchange(stays_on_thread, stays_on_thread || enabled)) {}

StayOnThread::~StayOnThread() { stays_on_thread = before_; }

void run_ranges(std::int64_t count, std::int64_t grain,
                const std::function<void(std::int64_t, std::int64_t)>& body) {
  if (stays_on_thread || usable_cpus() == 1) return body(0, count);

  std::mutex mutex;
  std::exception_ptr error;
  std::int64_t failed_at = count;
  const auto task = [&](std::int64_t number) {
    const std::int64_t begin = number * grain;
    try {
      const StayOnThread no_nesting;
      body(begin, std::min(count, begin + grain));
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (begin < failed_at) {
        failed_at = begin;
        error = std::current_exception();
      }
    }
  };
  run_tasks((count + grain - 1) / grain, std::cref(task));
  if (error) std::rethrow_exception(error);
}

}  // namespace stoker::detail
