#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>

#include "runtime/device/memory.hpp"
#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// The lengths of one field's records, and what its collator makes of them.
struct Lengths {
  /// The first extent of each record, as stored.
  std::span<std::int64_t> of(Ids ids, Scratch& scratch) const;
  /// A hash of all lengths, or of a fixed sample if there are many.
  Key fingerprint(Key key) const;
  /// For messages: the field, the file and the record.
  std::string locate(std::int64_t id) const { return place + ": " + source->locate(id); }

  std::int64_t kept(std::int64_t length) const { return std::min(length, max_length); }
  std::int64_t padded(std::int64_t length) const {
    return fixed.value_or(multiple == 1 ? kept(length) : round_up(kept(length), multiple));
  }

  SourcePtr source;
  std::string place;
  std::int64_t max_length = std::numeric_limits<std::int64_t>::max();
  std::int64_t multiple = 1;
  std::optional<std::int64_t> fixed{};
};

}  // namespace stoker::detail
