#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <stoker/tensor.hpp>

namespace stoker::detail {

/// Writes one or more host tensors as a .npz file, atomically and without compression. The same
/// tensors give the same bytes. bfloat16 is written as uint16 bits.
void write_npz(const std::filesystem::path& file, const std::map<std::string, Tensor>& arrays);

}  // namespace stoker::detail
