#pragma once

#include <cstdint>
#include <functional>

namespace stoker::detail {

/// The CPUs that this process should keep busy: those of its affinity mask and cgroup quota, and no
/// more than its share among the ranks that a launcher put on this machine.
int usable_cpus();

/// While one lives, `parallel_for` stays on the thread that made it. For a thread whose peers
/// already occupy every CPU.
class StayOnThread {
 public:
  explicit StayOnThread(bool enabled = true);
  ~StayOnThread();
  StayOnThread(const StayOnThread&) = delete;
  StayOnThread& operator=(const StayOnThread&) = delete;

 private:
  bool before_;
};

void run_ranges(std::int64_t count, std::int64_t grain,
                const std::function<void(std::int64_t, std::int64_t)>& body);

/// Calls `body(begin, end)` on ranges that together cover [0, count). Each begins at a multiple of
/// `grain`. If several throw, the caller gets the exception of the lowest range, whatever the
/// timing. The body must not block.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  if (count > grain) {
    run_ranges(count, grain, std::cref(body));
  } else if (count > 0) {
    body(std::int64_t{0}, count);
  }
}

}  // namespace stoker::detail
