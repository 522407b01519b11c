#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/config.hpp>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// One kind of file, and how to read its records.
struct Format {
  /// Opens one file. `source` is the object that names it, or a missing setting if a plain path
  /// does.
  std::function<SourcePtr(const std::filesystem::path& file, const Setting& source)> open;
  /// The keys of `source` that this format reads, beyond those that every source has.
  std::vector<std::string_view> keys{};
  /// If not, a source may name the format alone, and `open` then gets an empty path.
  bool needs_path = true;
};

/// By name, which is also the suffix of the format's files, in lower case and without the dot.
using Formats = std::map<std::string, Format>;

Formats builtin_formats();

}  // namespace stoker::detail
