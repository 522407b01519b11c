#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include <stoker/graph.hpp>

#include "runtime/formats/open_source.hpp"
#include "runtime/graph/sampler.hpp"
#include "runtime/pipeline/fields.hpp"

namespace stoker::detail {

/// Reads "neighbors". `fields` are on the index lists of records, nodes and edges, in that order,
/// and must have a row for each of those.
std::unique_ptr<Sampler> make_sampler(const Setting& neighbors, std::uint64_t seed,
                                      const Fields& fields, const SourceNames& names,
                                      const std::map<std::string, Graph>& graphs);

}  // namespace stoker::detail
