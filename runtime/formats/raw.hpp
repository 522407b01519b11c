#pragma once

#include <filesystem>

#include <stoker/config.hpp>

#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// The values of a file that holds nothing else after its "header_bytes", mapped, as the "dtype"
/// that `source` states.
SourcePtr open_raw(const std::filesystem::path& file, const Setting& source);

Contents describe_raw(const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
