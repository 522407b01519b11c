#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <stoker/config.hpp>
#include <stoker/tensor.hpp>

#include "runtime/formats/format.hpp"
#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// What the description of a source can name.
struct SourceNames {
  const Formats& formats;
  const std::map<std::string, Tensor>& tensors;
  ColumnRequest request{};
};

struct OpenedSource {
  SourcePtr source;
  /// The number of records from each entry of the "path" list; one number if it is no list.
  std::vector<std::int64_t> parts;
  /// If the records are class ids, the name of each.
  std::vector<std::string> categories{};
};

/// Opens what a path, a list of paths or a source object describes.
OpenedSource open_source(const Setting& setting, const SourceNames& names);

/// Opens a source of names, and numbers them as `categories` says.
OpenedSource open_classes(const Setting& setting, const Setting& categories, SourceNames names);

}  // namespace stoker::detail
