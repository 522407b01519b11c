#pragma once

#include <memory>
#include <string>

#include <stoker/scalar.hpp>

#include "collate/collator.hpp"

namespace stoker::detail {

/// Collates records that were looked up by the values of the field `lead`, of type `lead_dtype`:
/// each goes where its id went, and the lead's lengths, offsets and mask serve this field too.
std::unique_ptr<Collator> make_follower(const std::string& name, const RecordType& type,
                                        const Scalar& fill, const std::string& lead,
                                        DType lead_dtype);

}  // namespace stoker::detail
