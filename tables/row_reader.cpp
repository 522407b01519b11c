#include "tables/row_reader.hpp"

#include <algorithm>

namespace stoker::detail {

Quotes split_row(std::string_view row, Syntax syntax, std::vector<std::string_view>& cells) {
  const bool blanks = syntax.delimiter == kBlanks;
  const auto ends_cell = [&](std::size_t i) {
    return i == row.size() || row[i] == syntax.delimiter || (blanks && row[i] == '\t');
  };
  while (row.ends_with('\r')) row.remove_suffix(1);
  if (blanks) row = trim(row);
  cells.clear();
  for (std::size_t begin = 0, end = 0; begin <= row.size(); begin = end + 1) {
    while (begin < row.size() && (blanks ? ends_cell(begin) : syntax.spaced && row[begin] == ' ')) {
      ++begin;
    }
    end = begin;
    if (syntax.quoting && row.substr(begin).starts_with('"')) {
      do {
        end = row.find('"', end + 1);
        if (end++ == std::string_view::npos) return Quotes::open;
      } while (row.substr(end).starts_with('"'));
      if (!ends_cell(end) && !trim(row.substr(end)).empty()) return Quotes::misplaced;
      cells.push_back(row.substr(begin, end - begin));
      if (!ends_cell(end)) break;
    } else {
      while (!ends_cell(end)) ++end;
      cells.push_back(row.substr(begin, end - begin));
    }
  }
  return Quotes::sound;
}

std::string unquoted(std::string_view cell) {
  cell = trim(cell);
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return std::string(cell);
  std::string text;
  for (std::size_t i = 1; i + 1 < cell.size(); i += cell[i] == '"' ? 2 : 1) text += cell[i];
  return std::string(trim(text));
}

bool RowReader::next_line() {
  const auto is_filler = [&](char c) {
    return c == syntax_.delimiter || c == ' ' || c == '\t' || c == '\r';
  };
  while (const std::optional<std::string_view> line = lines_.next()) {
    text_ = *line;
    line_ = lines_.number();
    if (!std::ranges::all_of(text_, is_filler)) return true;
  }
  return false;
}

Quotes RowReader::split() {
  Quotes quotes = split_row(text_, syntax_, cells_);
  if (quotes != Quotes::open) return quotes;
  joined_ = text_;
  while (quotes == Quotes::open && joined_.size() <= kLongestRow) {
    const std::optional<std::string_view> line = lines_.next();
    if (!line) break;
    joined_.append(1, '\n').append(*line);
    if (std::ranges::count(*line, '"') % 2 == 1) quotes = split_row(joined_, syntax_, cells_);
  }
  text_ = joined_;
  return quotes;
}

}  // namespace stoker::detail
