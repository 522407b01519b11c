#pragma once

#include <cstdint>
#include <memory>

#include <stoker/config.hpp>

#include "runtime/formats/open_source.hpp"
#include "runtime/order/order.hpp"

namespace stoker::detail {

/// Any whole number; 0 if there is none.
std::uint64_t parse_seed(const Setting& seed);

/// Reads "order", for a data set of `records` records.
std::unique_ptr<Order> make_order(const Setting& setting, std::int64_t records, std::uint64_t seed,
                                  const SourceNames& names);

}  // namespace stoker::detail
