#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace stoker::detail {

/// Parsed JSON, and where it came from.
struct Document {
  static constexpr std::size_t kMaxBytes = std::size_t{64} << 20;
  static constexpr std::size_t kMaxDepth = 64;

  /// Allows comments. Refuses repeated keys, and text beyond the limits above.
  static Document parse(std::string_view text, std::string name);
  static Document read(const std::filesystem::path& file);

  nlohmann::json json;
  std::string name;
  std::filesystem::path folder;
};

}  // namespace stoker::detail
