#pragma once

#include <filesystem>

#include <stoker/config.hpp>

#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// A record for each sample of a WebDataset shard: the bytes of its member whose suffix is
/// "column", or the first that it has of a list. A sample without one is an error, unless
/// "optional" makes its record empty.
SourcePtr open_tar(const std::filesystem::path& file, const Setting& source);

Contents describe_tar(const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
