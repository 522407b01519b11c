#include "runtime/formats/idx.hpp"

#include "tests/fuzz/fuzz.hpp"

using namespace stoker::detail;

void parse(std::string_view input) {
  const IdxHeader header = parse_idx_header(input);
  require(header.shape.rank() > 0);
  require(within(header.data_offset, bytes_of(header.shape, header.dtype), std::ssize(input)));
}
