#pragma once

#include <stoker/config.hpp>

#include "runtime/formats/find_files.hpp"
#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// One record for each of the `files` that `path` names: its bytes, or what `column` asks for. Its
/// "class" is the name of the folder below `path` in which it lies, and its "label" the position of
/// that name among the sorted class folders of all `paths`.
SourcePtr open_file_records(const Paths& files, const Setting& path, const Setting& paths,
                            const Setting& column);

/// The name of each label, if `shard` is such a "label" column; else none.
std::vector<std::string> folder_classes(const Source& shard);

Contents describe_file_records(const Paths& files, const Setting& path);

}  // namespace stoker::detail
