#include "runtime/formats/column.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/config/suggestion.hpp"

namespace stoker::detail {

std::size_t choose_column(const Setting& column, std::span<const std::string_view> names,
                          const std::string& file) {
  if (names.empty()) fail<DataError>("{}: holds no arrays", file);
  if (!column) {
    if (names.size() == 1) return 0;
    fail<ConfigError>(R"({}: holds {}. Choose one, as in {{"path": ..., "column": "{}"}}.)", file,
                      quoted(names), names[0]);
  }
  const std::string name = column.string();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    column.fail(fmt::format("{} has no \"{:.80}\". {}", file, name, suggest(name, names)));
  }
  if (std::ranges::count(names, name) > 1) {
    fail<DataError>("{}: holds \"{}\" more than once", file, name);
  }
  return found - names.begin();
}

ColumnSummary summarize(std::optional<std::string> name, const std::function<SourcePtr()>& open) {
  try {
    const SourcePtr source = open();
    return {std::move(name), source->size(), source->type()};
  } catch (const Error& error) {
    if (!name) throw;
    return {.name = std::move(name), .note = error.what()};
  }
}

}  // namespace stoker::detail
