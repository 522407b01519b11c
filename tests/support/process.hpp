#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

// What this process holds, as the kernel reports it.

namespace stoker::test {

/// A number from /proc/self/status, such as "Threads" or "RssShmem" (in KiB).
inline std::int64_t process_status(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key + ":")) return std::stoll(line.substr(key.size() + 1));
  }
  throw std::runtime_error("no status line " + key);
}

inline std::int64_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

/// The bytes of anonymous shared mappings, which is what slots are.
inline std::int64_t shared_bytes() {
  std::ifstream maps("/proc/self/maps");
  std::int64_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/dev/zero") == std::string::npos) continue;
    bytes +=
        std::stoll(line.substr(line.find('-') + 1), nullptr, 16) - std::stoll(line, nullptr, 16);
  }
  return bytes;
}

}  // namespace stoker::test
