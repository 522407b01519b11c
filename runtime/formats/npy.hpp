#pragma once

#include <filesystem>

#include <stoker/config.hpp>

#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// The rows of a .npy file, mapped. Of a structured array, those of the member that "column" names.
SourcePtr open_npy(const std::filesystem::path& file, const Setting& source);

/// The rows of the array that "column" names in a .npz file: mapped if it is stored, and unpacked
/// into memory if it is compressed.
SourcePtr open_npz(const std::filesystem::path& file, const Setting& source);

Contents describe_npy(const std::filesystem::path& file, const Setting& source);
Contents describe_npz(const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
