#include "runtime/device/pinned_pool.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "runtime/device/pin.hpp"

namespace stoker::detail {
namespace {

constexpr std::int64_t kSmallestBlock = 4096;

/// Beyond this, the blocks that have been idle longest are unpinned.
constexpr std::int64_t kPoolKeeps = std::int64_t{1} << 30;

struct Block {
  std::shared_ptr<std::byte> memory;
  std::int64_t bytes;
};

/// Blocks move between lists, so that giving one back allocates nothing and cannot fail.
using Blocks = std::list<Block>;

class Pool {
 public:
  /// An idle block of `bytes` to twice as many, or none.
  Blocks take(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(
        idle_, [&](const Block& block) { return bytes <= block.bytes && block.bytes / 2 < bytes; });
    Blocks taken;
    if (found == idle_.end()) return taken;
    idle_bytes_ -= found->bytes;
    taken.splice(taken.end(), idle_, found);
    return taken;
  }

  void give_back(Blocks& block) {
    Blocks surplus;  // Declared before the lock, since unpinning is slow.
    const std::lock_guard lock(mutex_);
    idle_bytes_ += block.front().bytes;
    idle_.splice(idle_.begin(), block);
    while (idle_bytes_ > kPoolKeeps && idle_.size() > 1) {
      idle_bytes_ -= idle_.back().bytes;
      surplus.splice(surplus.end(), idle_, std::prev(idle_.end()));
    }
  }

 private:
  std::mutex mutex_;
  /// The one returned last comes first.
  Blocks idle_;
  std::int64_t idle_bytes_ = 0;
};

Pool& pool() {
  // Never destroyed: a tensor in a static variable may be released later.
  static auto* const pool = new Pool;
  return *pool;
}

}  // namespace

std::shared_ptr<std::byte> borrow_pinned(std::int64_t bytes, Device device) {
  bytes = std::max(bytes, kSmallestBlock);
  Blocks block = pool().take(bytes);
  if (block.empty()) {
    // An eighth to spare lets the block serve the next request too, where sizes vary a little.
    const std::int64_t room = bytes + bytes / 8 / kSmallestBlock * kSmallestBlock;
    block.push_back({allocate_pinned(room, device), room});
  }
  std::byte* const memory = block.front().memory.get();
  return {memory, [block = std::move(block)](std::byte*) mutable { pool().give_back(block); }};
}

}  // namespace stoker::detail
