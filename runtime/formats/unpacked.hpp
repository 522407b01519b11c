#pragma once

#include <filesystem>

#include <stoker/config.hpp>
#include <stoker/tensor.hpp>

namespace stoker::detail {

/// A file's bytes, mapped. If they are gzipped, whatever the name, they are unpacked into the cache
/// of `source`, once. Refuses other compressions, and a Git LFS pointer.
Tensor map_unpacked(const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
