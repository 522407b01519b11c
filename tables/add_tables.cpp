#include <stoker/tables.hpp>

#include "runtime/pipeline/catalog.hpp"
#include "tables/column_source.hpp"

namespace stoker {

void add_tables(Registry& registry) {
  namespace fs = std::filesystem;
  detail::Formats& formats = detail::Catalog::edit(registry).formats;
  const std::map<std::string, detail::OpenTable> readers = {{"arrow", detail::open_ipc},
                                                            {"csv", detail::open_delimited},
                                                            {"jsonl", detail::open_json_lines},
                                                            {"parquet", detail::open_parquet},
                                                            {"tsv", detail::open_delimited}};
  for (const auto& [name, reader] : readers) {
    detail::Format& format = formats.at(name);
    format.open_column = std::bind_front(detail::open_columns, reader);
    format.open = [open = reader](const fs::path& file, const Setting& source) {
      return detail::open_columns(open, file, source, {});
    };
    format.describe = std::bind_front(detail::describe_columns, reader);
  }
}

}  // namespace stoker
