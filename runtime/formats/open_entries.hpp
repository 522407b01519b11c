#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/formats/open_source.hpp"
#include "runtime/storage/sharded_source.hpp"

namespace stoker::detail {

/// For each entry of a "path" list, one source for each of its files.
using Entries = std::vector<Shards>;

/// Opens the files or the tensor that `setting` names. If it is an object, it may have `other_keys`
/// beside those that choose the data and those of the files' formats.
Entries open_entries(const Setting& setting, const SourceNames& names,
                     std::span<const std::string_view> other_keys);

}  // namespace stoker::detail
