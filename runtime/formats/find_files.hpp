#pragma once

#include <string>
#include <vector>

#include <stoker/config.hpp>

namespace stoker::detail {

/// Strings, since a `std::filesystem::path` takes several allocations and there may be millions.
using Paths = std::vector<std::string>;

/// The files that one path names, sorted by bytes: the file itself, all files within a folder at
/// any depth, or those that a glob matches. Names that start with a dot are passed over unless
/// spelt out. Throws a `DataError` if there are none.
Paths find_files(const Setting& path);

/// The deepest folder that `path` spells out: itself, or what precedes a glob or a file's name.
/// Each result of `find_files` starts with it. It is empty or ends in a slash.
std::string root_of(const Setting& path);

/// The names of the folders within `folder` that do not start with a dot, in any order.
std::vector<std::string> folders_in(const std::string& folder);

}  // namespace stoker::detail
