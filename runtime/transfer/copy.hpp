#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/device/stream.hpp"

// Each of these returns when the copy is complete. Pinned memory goes to or from the GPU directly,
// and pageable memory through pinned chunks that the process keeps for this.

namespace stoker::detail {

void copy_on_host(std::span<const std::byte> from, std::byte* to);

/// Copies to the stream's GPU, after the work queued on the stream.
void upload(std::span<const std::byte> from, std::byte* to, const OwnedStream& stream);

/// Copies from the stream's GPU, after the work queued on the stream.
void download(const std::byte* from, std::span<std::byte> to, const OwnedStream& stream);

/// Copies from the stream's GPU to `device`, which may be the same, after the work queued on it.
void copy_between_gpus(const void* from, void* to, std::int64_t bytes, Device device,
                       const OwnedStream& stream);

}  // namespace stoker::detail
