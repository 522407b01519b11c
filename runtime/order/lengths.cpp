#include "runtime/order/lengths.hpp"

#include <numeric>

#include "runtime/base/error.hpp"

namespace stoker::detail {

std::span<std::int64_t> Lengths::of(Ids ids, Scratch& scratch) const {
  const auto lengths = scratch.take<std::int64_t>(std::ssize(ids));
  try {
    source->lengths(ids, lengths, scratch);
  } catch (const RecordError& error) {
    rethrow_at(locate(ids[error.record()]));
  }
  return lengths;
}

Key Lengths::fingerprint(Key key) const {
  // Stretches rather than single records, which would each cost a read of a cold file.
  constexpr std::int64_t kStretches = 64;
  constexpr std::int64_t kRecords = 1024;
  const std::int64_t distance = std::max(kRecords, source->size() / kStretches);
  Scratch scratch;
  for (std::int64_t first = 0; first < source->size(); first += distance, scratch.clear()) {
    const auto ids = scratch.take<std::int64_t>(std::min(kRecords, source->size() - first));
    std::iota(ids.begin(), ids.end(), first);
    for (const std::int64_t length : of(ids, scratch)) key = key.with(kept(length));
  }
  return key.with(multiple).with(fixed.value_or(0));
}

}  // namespace stoker::detail
