#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace stoker::cli {

/// What a command found, for a person and for a program.
struct Report {
  using Value = std::variant<std::int64_t, double, std::string>;

  std::string text;
  std::vector<std::pair<std::string_view, Value>> facts;

  /// The facts as one JSON object, on one line.
  std::string json() const;
};

/// As in "1.5 MiB".
std::string format_bytes(double bytes);

}  // namespace stoker::cli
