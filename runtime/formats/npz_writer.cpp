#include "runtime/formats/npz_writer.hpp"

#include <zip.h>

#include <array>
#include <deque>

#include "runtime/base/error.hpp"
#include "runtime/formats/npy_header.hpp"

namespace stoker::detail {
namespace {

/// 1 January 1980, the first date of the format, at noon, which no change of clocks skips.
constexpr std::uint16_t kDate = 1 << 5 | 1;
constexpr std::uint16_t kTime = 12 << 11;

/// `header` and `array` are read when the archive is closed.
bool add_member(zip_t* archive, const std::string& name, std::string& header, const Tensor& array) {
  const std::array<zip_buffer_fragment_t, 2> fragments = {
      {{reinterpret_cast<std::uint8_t*>(header.data()), header.size()},
       {static_cast<std::uint8_t*>(array.data()), static_cast<std::uint64_t>(array.bytes())}}};
  zip_source_t* const content =
      zip_source_buffer_fragment(archive, fragments.data(), array.bytes() > 0 ? 2 : 1, 0);
  const std::int64_t member = zip_file_add(archive, name.c_str(), content, ZIP_FL_ENC_UTF_8);
  if (member < 0) zip_source_free(content);
  return member >= 0 && zip_set_file_compression(archive, member, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, member, kTime, kDate, 0) == 0;
}

}  // namespace

void write_npz(const std::filesystem::path& file, const std::map<std::string, Tensor>& arrays) {
  if (arrays.empty()) fail("{}: there is no array to write", file.native());
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open(file.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) fail("{}: cannot be written", file.native());
  const auto check = [&](bool done) {
    if (!done) fail("{}: cannot be written: {}", file.native(), zip_strerror(archive.get()));
  };
  std::deque<std::string> headers;
  for (const auto& [name, array] : arrays) {
    if (array.device().is_cuda()) fail("{}: \"{}\" is not in host memory", file.native(), name);
    headers.push_back(npy_header(array.dtype(), array.shape()));
    check(add_member(archive.get(), name + ".npy", headers.back(), array));
  }
  check(zip_close(archive.get()) == 0);
  // Closing has freed it.
  std::ignore = archive.release();
}

}  // namespace stoker::detail
