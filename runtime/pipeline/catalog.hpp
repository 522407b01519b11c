#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <stoker/registry.hpp>

#include "collate/chain.hpp"
#include "collate/collator.hpp"
#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// Reads a transform's options, and appends it to a field's chain.
using TransformMaker = std::function<void(const Setting& options, Chain& chain)>;

/// Reads "collate", which may be a string or missing, and makes the collator of a field's chain.
using CollatorMaker = std::function<std::unique_ptr<Collator>(
    const Setting& collate, const std::string& field, Chain& chain)>;

/// Makes a source whose `lengths` are those that a field's `bytes` have once decoded. It finds them
/// all at once if they are to be `indexed`, and else from the records whenever it is asked.
using LengthsMaker = std::function<SourcePtr(const Setting& field, SourcePtr bytes,
                                             const Formats& formats, bool indexed)>;

/// What is inside a `Registry`.
struct Catalog {
  static const Catalog& of(const Registry& registry) { return *registry.catalog_; }
  /// For adding to a registry. Its copies stay as they are.
  static Catalog& edit(Registry& registry);

  Formats formats;
  /// Each is the first on a chain of bytes. Its options are "decode": a name, or an object with
  /// that "mode".
  std::map<std::string, TransformMaker> decoders;
  /// For the decoders whose results are sequences.
  std::map<std::string, LengthsMaker> decoded_lengths;
  std::map<std::string, TransformMaker> transforms;
  std::map<std::string, CollatorMaker> collators;
};

template <class Map>
std::vector<std::string_view> names_in(const Map& map) {
  std::vector<std::string_view> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.emplace_back(entry.first);
  return names;
}

}  // namespace stoker::detail
