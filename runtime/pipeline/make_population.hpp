#pragma once

#include <cstdint>

#include <stoker/config.hpp>

#include "runtime/order/population.hpp"
#include "runtime/pipeline/fields.hpp"

namespace stoker::detail {

/// Any whole number; 0 if there is none.
std::uint64_t parse_seed(const Setting& seed);

/// Reads "subset", for a data set of `records` records.
Population make_subset(const Setting& subset, std::int64_t records, const SourceNames& names);

/// Reads "filter", and leaves out the members that do not pass it.
void apply_filter(const Setting& filter, const Fields& fields, Population& population);

}  // namespace stoker::detail
