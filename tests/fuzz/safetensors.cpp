#include "runtime/formats/safetensors.hpp"

#include "tests/fuzz/fuzz.hpp"

using namespace stoker::detail;

void parse(std::string_view input) {
  for (const StoredTensor& tensor : parse_safetensors_header(input)) {
    const std::int64_t bytes = tensor.dtype ? bytes_of(tensor.shape, *tensor.dtype) : 0;
    require(within(tensor.offset, bytes, std::ssize(input)));
  }
}
