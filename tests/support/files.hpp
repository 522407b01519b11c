#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace stoker::test {

/// A new, empty folder that is removed with this object.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Writes a file here, and returns its path.
  std::filesystem::path write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& file);

/// A path in the collection of real files: $STOKER_TEST_DATA, else ../shared/data.
std::filesystem::path real_data(const std::string& name);

}  // namespace stoker::test

#define SKIP_WITHOUT_REAL_DATA()                             \
  if (!std::filesystem::exists(stoker::test::real_data(""))) \
  GTEST_SKIP() << "no real files at " << stoker::test::real_data("")
