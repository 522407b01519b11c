#include "runtime/formats/text.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/formats/format.hpp"
#include "runtime/formats/unpacked.hpp"
#include "runtime/storage/array_source.hpp"
#include "runtime/storage/cache.hpp"
#include "runtime/storage/span_source.hpp"
#include "runtime/storage/string_source.hpp"

namespace stoker::detail {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
/// Finding the lines of this much text takes about a millisecond.
constexpr std::int64_t kMostScannedAtOpen = std::int64_t{4} << 20;

Tensor map_text(const std::filesystem::path& file, const Setting& source) {
  std::error_code ignored;
  if (std::filesystem::file_size(file, ignored) == 0) return Tensor::empty({0}, DType::uint8);
  const Tensor bytes = map_unpacked(file, source);
  const std::string_view start = text_of(bytes).substr(0, 4);
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff") ||
      start.find('\0') != std::string_view::npos) {
    fail<DataError>("{}: is UTF-16, UTF-32 or no text at all. Save it as UTF-8.", file.native());
  }
  const std::int64_t skipped = start.starts_with(kByteOrderMark) ? std::ssize(kByteOrderMark) : 0;
  return bytes.alias(skipped, {bytes.bytes() - skipped}, DType::uint8);
}

/// Calls `add` with the start of each line, and then with the end of the text.
template <class Add>
void scan_lines(std::string_view text, const Add& add) {
  // Old Macs, and Excel on newer ones, end lines with a carriage return alone.
  const char end = text.find('\n') != std::string_view::npos ? '\n' : '\r';
  for (std::size_t at = 0; at < text.size(); at = std::min(text.find(end, at), text.size()) + 1) {
    add(static_cast<std::int64_t>(at));
  }
  add(std::ssize(text));
}

Tensor line_starts(std::string_view text, const std::filesystem::path& file,
                   const Setting& source) {
  if (std::ssize(text) <= kMostScannedAtOpen) {
    const auto starts = std::make_shared<std::vector<std::int64_t>>();
    scan_lines(text, [&](std::int64_t at) { starts->push_back(at); });
    return {
        std::shared_ptr<const void>(starts, starts->data()), {std::ssize(*starts)}, DType::int64};
  }
  const auto build = [&](CacheBuilder& builder) {
    ArrayWriter& starts = builder.add("starts", DType::int64);
    scan_lines(text, [&](std::int64_t at) {
      starts.push(at);
      builder.progress(static_cast<double>(at) / static_cast<double>(text.size()));
    });
  };
  return cached(Identity("lines", 1).add_file(file), source, build).at("starts");
}

class Lines final : public SpanSource {
 public:
  Lines(Tensor text, Tensor starts, std::string name)
      : SpanSource(starts.elements() - 1, DType::uint8),
        text_(std::move(text)),
        starts_(std::move(starts)),
        name_(std::move(name)) {}

  std::string name() const override { return name_; }
  std::string locate(std::int64_t id) const override {
    return fmt::format("{}, line {}", name_, id + 1);
  }

 private:
  void find(Ids ids, std::span<const std::byte*> data,
            std::span<std::int64_t> lengths) const override {
    const std::span starts = starts_.view<const std::int64_t>();
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const std::int64_t start = starts[ids[i]];
      std::string_view line = text_of(text_).substr(start, starts[ids[i] + 1] - start);
      if (line.ends_with('\n')) line.remove_suffix(1);
      if (line.ends_with('\r')) line.remove_suffix(1);
      data[i] = reinterpret_cast<const std::byte*>(line.data());
      lengths[i] = std::ssize(line);
    }
  }

  Tensor text_;
  Tensor starts_;
  std::string name_;
};

}  // namespace

SourcePtr open_text(const std::filesystem::path& file, const Setting& source) {
  if (source["column"]) {
    source["column"].fail(fmt::format(
        R"({} is read line by line, and has no columns. For a table, state its "format". For )"
        R"(class folders of texts, set "format" to "bytes" in each field.)",
        file.native()));
  }
  const Tensor text = map_text(file, source);
  if (cuts_records(source)) return array_source(text, file);
  return std::make_shared<Lines>(text, line_starts(text_of(text), file, source), file);
}

}  // namespace stoker::detail
