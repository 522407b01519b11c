#include "runtime/formats/npy_type.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

/// In the order of `DType`. A search finds uint16 before bfloat16.
constexpr std::array<std::string_view, 13> kCodes = {"b1", "u1", "u2", "u4", "u8", "i1", "i2",
                                                     "i4", "i8", "f2", "u2", "f4", "f8"};

std::string_view describe(char kind) {
  switch (kind) {
    case 'U':
      return "strings";
    case 'S':
      return "byte strings";
    case 'c':
      return "complex numbers";
    case 'M':
      return "datetime64 values";
    case 'm':
      return "timedelta64 values";
    case 'f':
      return "floats of another width";
    case 'V':
      return "raw bytes";
    default:
      return "values of an unknown type";
  }
}

}  // namespace

NpyType parse_npy_type(std::string_view code) {
  const bool ordered = code.find_first_of("<>|=") == 0;
  const std::string_view plain = code.substr(ordered ? 1 : 0);
  if (plain.starts_with('O')) {
    fail<DataError>(
        "holds pickled Python objects (dtype object). Save numbers instead: records of varying "
        "length go end to end in one array, with their \"lengths\" or \"offsets\" in another.");
  }
  std::uint32_t size = 0;
  if (plain.empty() || std::from_chars(plain.begin() + 1, plain.end(), size).ec != std::errc()) {
    fail<DataError>("has the unknown dtype \"{:.40}\"", code);
  }
  NpyType type{.dtype = std::nullopt,
               .description = fmt::format("{} ({:.40})", describe(plain[0]), code),
               .bytes = std::int64_t{size} * (plain[0] == 'U' ? 4 : 1),
               .swapped = (code[0] == '<' || code[0] == '>') && code[0] != kNativeOrder};
  if (const auto* found = std::ranges::find(kCodes, plain); found != kCodes.end()) {
    type.dtype = static_cast<DType>(found - kCodes.begin());
    type.description = to_string(*type.dtype);
  }
  return type;
}

std::string npy_type_code(DType dtype) {
  return fmt::format("{}{}", size_of(dtype) == 1 ? '|' : kNativeOrder,
                     kCodes.at(static_cast<std::size_t>(dtype)));
}

}  // namespace stoker::detail
