// The constructors of FeatureStorage that need the registry's parts.

#include <stoker/features.hpp>

#include "runtime/formats/open_source.hpp"
#include "runtime/pipeline/adapters.hpp"
#include "runtime/pipeline/catalog.hpp"

namespace stoker {

FeatureStorage::FeatureStorage(Records records)
    : FeatureStorage(detail::adapt_source(std::move(records), "the trainer's records")) {}

FeatureStorage::FeatureStorage(const Setting& source, const Registry& registry)
    : FeatureStorage(
          detail::open_source(source, {detail::Catalog::of(registry).formats, {}}).source) {}

}  // namespace stoker
