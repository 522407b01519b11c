#include "tests/support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace stoker::test {

namespace fs = std::filesystem;

namespace {

/// Keeps every test out of the user's cache.
const TempFolder kCache;
// NOLINTNEXTLINE(concurrency-mt-unsafe): there are no other threads yet.
[[maybe_unused]] const int kCacheIsSet = setenv("STOKER_CACHE", kCache.path().c_str(), 1);

}  // namespace

TempFolder::TempFolder() {
  std::string name = fs::temp_directory_path() / "stoker-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempFolder::write(const std::string& name, std::string_view content) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string read_file(const fs::path& file) {
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

fs::path real_data(const std::string& name) {
  const char* folder = std::getenv("STOKER_TEST_DATA");
  return fs::path(folder != nullptr ? folder : STOKER_SOURCE_DIR "/../shared/data") / name;
}

}  // namespace stoker::test
