#pragma once

#include <string_view>

#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// The formats of the tables component. They know their files and keys, but until `add_tables`
/// completes them, opening one says how to add it.
Formats table_formats();

/// The format for a file whose name stands for `format`: "csv" for plain text of which columns are
/// wanted, as with an edge list.
std::string_view format_for_columns(std::string_view format, const Setting& source,
                                    const ColumnRequest& request);

}  // namespace stoker::detail
