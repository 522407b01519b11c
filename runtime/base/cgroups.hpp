#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace stoker::detail {

/// The folders of this process's cgroup (version 2) and of those above it, whose limits all apply.
inline std::vector<std::filesystem::path> cgroup_folders() {
  std::vector<std::filesystem::path> folders;
  std::ifstream membership("/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    if (!line.starts_with("0::")) continue;
    std::filesystem::path group = "/sys/fs/cgroup";
    for (const std::filesystem::path& level : std::filesystem::path(line.substr(3))) {
      folders.push_back(group /= level.relative_path());
    }
  }
  return folders;
}

}  // namespace stoker::detail
