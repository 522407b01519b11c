#include "tables/table.hpp"

#include <fmt/core.h>

namespace stoker::detail {
namespace {

/// Raise it with any change to what a file's cached arrays hold.
constexpr int kVersion = 1;

}  // namespace

std::string Table::locate(std::int64_t row) const {
  std::string place = fmt::format("{}, row {}", file, row);
  if (row >= lines.elements()) return place;
  return fmt::format("{} (line {})", place, lines.view<const std::int64_t>()[row]);
}

Identity identity_of(std::string_view kind, const std::filesystem::path& file,
                     const Setting& source, std::span<const std::string_view> keys) {
  Identity identity(kind, kVersion);
  // The suffix chooses the format, and a link may have another than its target.
  identity.add_file(file).add(file.filename().native());
  for (const std::string_view key : keys) {
    identity.add(key).add(source[key].is_list() ? "list" : "");
    for (const Setting& item : source[key].items()) {
      if (item.is_object() || item.is_list()) item.fail("expected a string, a number or a bool");
      identity.add(item.is_string() ? '"' + item.string() : to_string(item.scalar()));
    }
  }
  return identity;
}

}  // namespace stoker::detail
