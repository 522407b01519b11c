#include "runtime/storage/free_memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace stoker::detail {
namespace {

/// The number after the word `label`, or at the start of the file if there is no label.
std::optional<std::int64_t> number_in(const char* file, std::string_view label = {}) {
  std::ifstream in(file);
  for (std::string word; word != label && in >> word;) continue;
  std::int64_t number = 0;
  return in >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

std::int64_t free_memory() {
  std::int64_t bytes = std::numeric_limits<std::int64_t>::max();
  if (const auto kib = number_in("/proc/meminfo", "MemAvailable:")) bytes = *kib * 1024;
  // Cached files count towards a cgroup's use too, but they give way.
  if (const auto limit = number_in("/sys/fs/cgroup/memory.max")) {
    bytes = std::min(bytes, *limit - number_in("/sys/fs/cgroup/memory.stat", "anon").value_or(0));
  }
  if (const auto limit = number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes")) {
    const auto used = number_in("/sys/fs/cgroup/memory/memory.stat", "total_rss");
    bytes = std::min(bytes, *limit - used.value_or(0));
  }
  return bytes;
}

}  // namespace stoker::detail
