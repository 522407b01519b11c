#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <stoker/device.hpp>

namespace stoker::detail {

/// As `allocate_pinned`, but from blocks that the process keeps, so that asking again and again
/// pins nothing. A block is reused as soon as its last owner lets go: no queued work may need it.
std::shared_ptr<std::byte> borrow_pinned(std::int64_t bytes, Device device);

}  // namespace stoker::detail
