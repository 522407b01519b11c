#pragma once

#include <filesystem>

#include "runtime/formats/format.hpp"
#include "tables/table.hpp"

namespace stoker::detail {

using OpenTable = TablePtr (*)(const std::filesystem::path& file, const Setting& source);

/// The columns of a table that `source` chooses: in place if they can be, else from the cache.
SourcePtr open_columns(OpenTable open, const std::filesystem::path& file, const Setting& source,
                       const ColumnRequest& request);

Contents describe_columns(OpenTable open, const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
