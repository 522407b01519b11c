#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include <stoker/config.hpp>

#include "collate/pack.hpp"
#include "runtime/order/cutting.hpp"

namespace stoker::detail {

/// The "batch" object: a fixed size, a token budget, or packed rows.
struct BatchForm {
  /// `fields` is read only for the loss masks that it names.
  BatchForm(const Setting& batch, const Setting& fields);

  /// How a field with this "collate" is packed, if it is.
  std::optional<PackOptions> packing_of(const std::string& field, const Setting& collate) const;

  Setting setting;
  /// Records in a batch, or rows when packing; under a budget, the most records.
  std::int64_t size = 0;
  bool drop_last = false;
  std::int64_t window = 8192;
  std::optional<std::int64_t> budget;

  /// These are set when packing.
  std::optional<std::string> packed;
  std::optional<Cutting> cutting;
  std::set<std::string> loss_masks;
};

}  // namespace stoker::detail
