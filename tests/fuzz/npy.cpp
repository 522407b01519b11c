#include "runtime/formats/npy_header.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace detail = stoker::detail;

void parse(std::string_view input) {
  const detail::NpyHeader header = detail::parse_npy_header(std::as_bytes(std::span(input)));
  require(
      within(header.data_offset, header.shape.elements() * header.item_bytes, std::ssize(input)));
  for (const detail::NpyMember& member : header.members) {
    require(within(member.offset, member.shape.elements() * member.type.bytes, header.item_bytes));
    require(!member.type.dtype || size_of(*member.type.dtype) == member.type.bytes);
  }
}
