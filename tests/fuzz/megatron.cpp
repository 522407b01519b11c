#include "runtime/formats/megatron_index.hpp"

#include "kernels/element.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace detail = stoker::detail;

// The input is the size of the .bin file, in 8 bytes, and then the .idx file.
void parse(std::string_view input) {
  if (input.size() < 8) return;
  const std::int64_t size = stoker::kernels::load<std::int64_t>(input.data()) & 0xffff'ffff'ffff;
  const detail::MegatronIndex index(input.substr(8), size);
  for (std::int64_t document = 0; document < index.documents(); ++document) {
    if (const auto range = index.find(document)) {
      require(within(range->begin, range->end - range->begin, size));
      require((range->end - range->begin) % size_of(index.dtype()) == 0);
    }
  }
}
