#include "runtime/formats/find_files.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// Ends a walk that links lead in a circle, before the system's own limit on links does.
constexpr int kMaxDepth = 32;

bool is_glob(const fs::path& path) {
  return path.native().find_first_of("*?[") != std::string::npos;
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path.empty() ? "." : path, ignored);
}

/// A broken link counts, and so does what cannot be looked at: opening them gives the reason.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() != fs::file_type::not_found;
}

Paths children(const fs::path& folder, const char* pattern) {
  Paths found;
  if (!is_folder(folder)) return found;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (fnmatch(pattern, name.c_str(), FNM_PERIOD) == 0) found.push_back(folder / name);
  }
  if (error) fail<DataError>("{}: cannot be read: {}", folder.native(), error.message());
  return found;
}

/// Adds `path` and all that lies within it.
void add_tree(const fs::path& path, Paths& found, int depth = 0) {
  if (depth > kMaxDepth) {
    fail<DataError>("{}: lies over {} folders deep. Does a link lead in a circle?", path.native(),
                    kMaxDepth);
  }
  found.push_back(path);
  for (const fs::path& child : children(path, "*")) add_tree(child, found, depth + 1);
}

// Matching part by part lets a name that exists stand for itself, whatever characters it has.
Paths match(const fs::path& start, const fs::path& pattern) {
  Paths matches = {start};
  for (const fs::path& part : pattern) {
    Paths next;
    for (const fs::path& folder : matches) {
      if (part == "**") {
        add_tree(folder, next);
      } else if (is_present(folder / part)) {
        next.push_back(folder / part);
      } else if (is_glob(part)) {
        std::ranges::move(children(folder, part.c_str()), std::back_inserter(next));
      }
    }
    matches = std::move(next);
  }
  return matches;
}

}  // namespace

Paths find_files(const Setting& path) {
  const std::string whole = path.path();
  const std::string written = path.string();
  const Paths matches = match(whole.substr(0, whole.size() - written.size()), written);
  if (matches.empty()) {
    fail<DataError>("{}: {}", whole, is_glob(written) ? "no file matches" : "no such file");
  }
  Paths files;
  for (const fs::path& found : matches) add_tree(found, files);
  std::erase_if(files, is_folder);
  if (files.empty()) fail<DataError>("{}: the folder holds no files", whole);
  std::ranges::sort(files, {}, &fs::path::native);
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

}  // namespace stoker::detail
