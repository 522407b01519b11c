#include "collate/padding.hpp"

#include <algorithm>

#include "kernels/element.hpp"
#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

template <class Word>
void repeat(const ValueBytes& bytes, std::byte* begin, std::byte* end) {
  const auto word = kernels::load<Word>(bytes.data());
  for (; begin != end; begin += sizeof(Word)) kernels::store(begin, word);
}

}  // namespace

Padding::Padding(const Scalar& value, DType dtype) : dtype_(dtype) {
  const std::optional<ValueBytes> bytes = encode(value, dtype);
  if (!bytes) {
    fail<ConfigError>("the fill value {} does not fit {}", to_string(value), to_string(dtype));
  }
  bytes_ = *bytes;
  one_byte_repeated_ =
      std::count(bytes_.begin(), bytes_.begin() + size_of(dtype), bytes_[0]) == size_of(dtype);
}

void Padding::write(std::byte* begin, std::byte* end) const {
  if (one_byte_repeated_) return std::fill(begin, end, bytes_[0]);
  if (size_of(dtype_) == 2) return repeat<std::uint16_t>(bytes_, begin, end);
  if (size_of(dtype_) == 4) return repeat<std::uint32_t>(bytes_, begin, end);
  repeat<std::uint64_t>(bytes_, begin, end);
}

void Padding::surround(const Places& places, std::int64_t values) const {
  std::byte* const array = places.data.base;
  const std::int64_t value_bytes = size_of(dtype_);
  std::int64_t written = 0;
  for_each_stretch(places, dtype_, [&](std::int64_t offset, std::int64_t count) {
    if (offset > written) write(array + written, array + offset);
    written = offset + count * value_bytes;
  });
  write(array + written, array + values * value_bytes);
}

}  // namespace stoker::detail
