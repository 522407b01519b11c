#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "tables/table.hpp"

namespace stoker::detail {

/// What the text of a cell stands for.
struct Cell {
  enum class Kind : std::uint8_t {
    /// Empty, or a word such as "NA".
    null,
    boolean,
    integer,
    /// An integer beyond int64, within uint64.
    large,
    real,
    /// ISO 8601, as seconds since 1970.
    time,
    /// Digits that cannot be read as they stand, such as "1,234.5" or "12%".
    unclear,
    text,
  };

  bool is_number() const { return kind >= Kind::integer && kind <= Kind::unclear; }

  Kind kind;
  Scalar value = 0;
};

Cell read_cell(std::string_view text, char decimal);

/// Finds the type of a column of text from all of its cells, and then gives its chunks that type.
class CellTypes {
 public:
  explicit CellTypes(char decimal) : decimal_(decimal) {}

  void survey(const Chunk& chunk);
  /// Sets the column's type. Throws if numbers and other cells are mixed.
  void settle(TableColumn& column, const Table& table) const;
  /// `column` is as it was settled.
  void convert(Chunk& chunk, const TableColumn& column) const;

 private:
  struct Tally {
    std::int64_t count = 0;
    std::int64_t first_row = 0;
    std::string first_text;
  };

  const Tally& operator[](Cell::Kind kind) const { return tallies_[static_cast<int>(kind)]; }

  char decimal_;
  std::int64_t rows_ = 0;
  std::array<Tally, static_cast<int>(Cell::Kind::text) + 1> tallies_;
  bool has_fraction_ = false;
};

}  // namespace stoker::detail
