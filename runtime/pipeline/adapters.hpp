#pragma once

#include <memory>
#include <string>

#include <stoker/registry.hpp>

#include "collate/collator.hpp"
#include "runtime/storage/source.hpp"

// A trainer's own functions take one record at a time; these fit them to the pipeline's seams.

namespace stoker::detail {

/// Reads record 0 at once, to learn the records' type.
SourcePtr adapt_source(Records records, std::string name);

/// The records of `input`, transformed. Transforms record 0 at once, to learn the results' type.
SourcePtr adapt_transform(RecordTransform transform, SourcePtr input);

std::unique_ptr<Collator> adapt_collator(RecordCollator collator, std::string field);

}  // namespace stoker::detail
