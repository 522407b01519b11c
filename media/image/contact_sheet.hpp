#pragma once

#include <filesystem>
#include <span>

#include <stoker/tensor.hpp>

namespace stoker::detail {

/// Whether a tensor looks like [B, H, W], [B, C, H, W] or [B, H, W, C], with 1, 3 or 4 channels.
bool holds_images(const Tensor& tensor);

/// Writes a PNG file with the first images of each tensor in rows. The tensors are on the host and
/// hold images. Values are stretched from their least to their greatest, to undo any scaling.
void write_contact_sheet(const std::filesystem::path& file, std::span<const Tensor> tensors);

}  // namespace stoker::detail
