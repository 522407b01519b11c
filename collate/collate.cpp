#include <numeric>

#include <stoker/collate.hpp>

#include "collate/arithmetic.hpp"
#include "collate/modes.hpp"
#include "runtime/base/error.hpp"

namespace stoker {

using namespace detail;  // NOLINT(google-build-using-namespace)

Collated collate(std::span<const Tensor> records, const CollateOptions& options) try {
  if (records.empty()) fail("cannot collate no records: their type and shape are unknown");
  const RecordType type = type_like(records[0]);
  const std::unique_ptr<Collator> collator = make_collator("data", type, options);

  Scratch scratch;
  const auto ids = scratch.take<std::int64_t>(std::ssize(records));
  std::iota(ids.begin(), ids.end(), 0);
  const Rows rows = rows_of(records, type, scratch);
  Layout layout(scratch);
  const Arrangement arrangement = collator->measure(rows, {ids}, layout, scratch);

  const Tensor memory = Tensor::empty({layout.bytes()}, DType::uint8);
  auto* const slot = static_cast<std::byte*>(memory.data());
  layout.write_header(slot);
  Arithmetic(type, type.dtype)
      .apply(rows, {ids}, *collator->place(arrangement, layout, slot, scratch), scratch);

  const auto find = [&](std::string_view name) {
    const Output* output = find_output(slot, name);
    return output != nullptr ? memory.alias(output->offset, output->shape, output->dtype)
                             : Tensor();
  };
  return {find("data"), find("data.lengths"), find("data.offsets"), find("data.mask")};
} catch (const RecordError& error) {
  rethrow_at(fmt::format("record {}", error.record()));
}

}  // namespace stoker
