#pragma once

#include <filesystem>

#include "runtime/storage/source.hpp"

// Records that are each the bytes of a file, read when their batch is built. No file stays open or
// mapped. One that cannot be read is a `DataError`, but no `RecordError`: the record is not at
// fault.

namespace stoker::detail {

/// The files that were found in `folder`, by their exact `names`.
SourcePtr listed_files(SourcePtr names, const std::filesystem::path& folder);

/// The files in `folder` that a manifest `names`, with either kind of slash.
SourcePtr named_files(SourcePtr names, const std::filesystem::path& folder);

}  // namespace stoker::detail
