#pragma once

#include <filesystem>
#include <vector>

#include <stoker/config.hpp>

namespace stoker::detail {

/// The files that one path names, sorted by bytes: the file itself, all files within a folder at
/// any depth, or those that a glob matches. Names that start with a dot are passed over unless
/// spelt out. Throws a `DataError` if there are none.
std::vector<std::filesystem::path> find_files(const Setting& path);

}  // namespace stoker::detail
