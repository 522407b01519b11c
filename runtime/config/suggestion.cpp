#include "runtime/config/suggestion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace stoker::detail {
namespace {

constexpr std::size_t kMostListed = 40;
constexpr std::size_t kMostCompared = 64;

/// The letters to insert or delete, ignoring case, so that "batch_size" is near "size".
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j - 1]));
      diagonal = std::exchange(row[j], same ? diagonal : 1 + std::min(row[j], row[j - 1]));
    }
  }
  return row.back();
}

}  // namespace

std::string quoted(std::span<const std::string_view> names) {
  std::string text;
  for (const std::string_view name : names.first(std::min(names.size(), kMostListed))) {
    text += fmt::format("{}\"{}\"", text.empty() ? "" : ", ", name);
  }
  if (names.size() > kMostListed) text += fmt::format(" and {} more", names.size() - kMostListed);
  return text;
}

std::string suggest(std::string_view unknown, std::span<const std::string_view> names) {
  if (names.empty()) return "There are none to choose from.";
  if (names.size() == 1) return fmt::format("Did you mean \"{}\"?", names[0]);
  const auto nearest = std::ranges::min_element(names, {}, [&](std::string_view name) {
    return distance(unknown.substr(0, kMostCompared), name.substr(0, kMostCompared));
  });
  return fmt::format("Did you mean \"{}\"? The choices are {}.", *nearest, quoted(names));
}

}  // namespace stoker::detail
