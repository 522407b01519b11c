#pragma once

#include <span>
#include <vector>

#include "runtime/formats/format.hpp"
#include "tables/table.hpp"

namespace stoker::detail {

/// The records that `columns` give together. Throws if they give none.
RecordType joint_type(std::span<const TableColumn> columns, const ColumnRequest& request,
                      const std::string& file);

/// Joins the chunks of one or more columns to records, replaces their nulls, and writes these
/// arrays: "values", flat, and "extents" if the records vary.
class ColumnWriter {
 public:
  ColumnWriter(CacheBuilder& builder, std::vector<TableColumn> columns, const RecordType& type,
               ColumnRequest request);

  void write(std::span<Chunk> chunks);

 private:
  void conform(Chunk& chunk, const TableColumn& column) const;
  void replace_numbers(Chunk& chunk, const TableColumn& column) const;
  void replace_text(Chunk& chunk, const TableColumn& column) const;
  void write_extents(Extents extents);

  std::vector<TableColumn> columns_;
  RecordType type_;
  ColumnRequest request_;
  ArrayWriter& values_;
  ArrayWriter& extents_;
  std::int64_t offset_ = 0;
};

/// Whether the "extents" of such records are offsets [N + 1], rather than shapes [N, rank].
bool varies_only_in_length(const RecordType& type);

}  // namespace stoker::detail
