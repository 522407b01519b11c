#include "runtime/transfer/copy.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/base/parallel.hpp"
#include "runtime/device/pin.hpp"
#include "runtime/device/scope.hpp"

namespace stoker::detail {
namespace {

/// Large enough that a call's few microseconds vanish beside the copy.
constexpr std::int64_t kChunkBytes = std::int64_t{4} << 20;
constexpr std::int64_t kBytesPerTask = std::int64_t{512} << 10;

struct Chunk {
  explicit Chunk(Device device)
      : memory(allocate_pinned(kChunkBytes, device)),
        pin(Pin::share({memory.get(), kChunkBytes}).value()) {}

  std::shared_ptr<std::byte> memory;
  Pin pin;
};

/// The host works on one chunk while the GPU copies the other.
struct Stage {
  std::mutex in_use;
  std::vector<Chunk> chunks;
};

/// A stage, until the stream's copies are done. There are few, so that many copies at once take
/// turns rather than pin ever more memory.
class StageLease {
 public:
  explicit StageLease(const OwnedStream& stream)
      : stream_(stream), copied_{Event(stream.device()), Event(stream.device())} {
    // Never destroyed: unpinning may stall the GPU.
    static auto* const stages = new std::array<Stage, 4>;
    // No stage is held while a slow trainer is awaited.
    stream.wait();
    for (Stage& stage : *stages) {
      stage_ = &stage;
      lock_ = std::unique_lock(stage.in_use, std::try_to_lock);
      if (lock_) break;
    }
    if (!lock_) lock_.lock();
    while (stage_->chunks.size() < copied_.size()) stage_->chunks.emplace_back(stream.device());
  }

  ~StageLease() {
    clean_up(stream_.device(), [&] { stream_.wait(); });
  }

  /// The chunk for the piece at `offset`, once its last copy is done.
  const Chunk& chunk_for(std::int64_t offset) const {
    copied_[turn(offset)].wait();
    return stage_->chunks[turn(offset)];
  }

  void note_copy(std::int64_t offset) { copied_[turn(offset)].record(stream_.get()); }

 private:
  static std::size_t turn(std::int64_t offset) { return offset / kChunkBytes % 2; }

  const OwnedStream& stream_;
  std::array<Event, 2> copied_;
  Stage* stage_ = nullptr;
  std::unique_lock<std::mutex> lock_;
};

template <class Byte>
std::span<Byte> piece_at(std::span<Byte> memory, std::int64_t offset) {
  return memory.subspan(offset, std::min(kChunkBytes, std::ssize(memory) - offset));
}

}  // namespace

void copy_on_host(std::span<const std::byte> from, std::byte* to) {
  parallel_for(std::ssize(from), kBytesPerTask, [&](std::int64_t begin, std::int64_t end) {
    std::memcpy(to + begin, from.data() + begin, end - begin);
  });
}

void upload(std::span<const std::byte> from, std::byte* to, const OwnedStream& stream) {
  if (const std::optional<Pin> pin = Pin::share(from)) {
    pin->upload(to, std::ssize(from), stream.device(), stream.get());
    stream.wait();
    return;
  }
  StageLease stage(stream);
  for (std::int64_t offset = 0; offset < std::ssize(from); offset += kChunkBytes) {
    const Chunk& chunk = stage.chunk_for(offset);
    const auto piece = piece_at(from, offset);
    copy_on_host(piece, chunk.memory.get());
    chunk.pin.upload(to + offset, std::ssize(piece), stream.device(), stream.get());
    stage.note_copy(offset);
  }
  stream.wait();
}

void download(const std::byte* from, std::span<std::byte> to, const OwnedStream& stream) {
  if (const std::optional<Pin> pin = Pin::share(to)) {
    pin->download(from, std::ssize(to), stream.device(), stream.get());
    stream.wait();
    return;
  }
  StageLease stage(stream);
  const auto request = [&](std::int64_t offset) {
    if (offset >= std::ssize(to)) return;
    stage.chunk_for(offset).pin.download(from + offset, std::ssize(piece_at(to, offset)),
                                         stream.device(), stream.get());
    stage.note_copy(offset);
  };
  request(0);
  for (std::int64_t offset = 0; offset < std::ssize(to); offset += kChunkBytes) {
    request(offset + kChunkBytes);
    const auto piece = piece_at(to, offset);
    copy_on_host({stage.chunk_for(offset).memory.get(), piece.size()}, piece.data());
  }
}

void copy_between_gpus(const void* from, void* to, std::int64_t bytes, Device device,
                       const OwnedStream& stream) {
  const DeviceScope scope(stream.device());
  if (bytes > 0) cuda::copy(to, device, from, stream.device(), bytes, stream.get());
  stream.wait();
}

}  // namespace stoker::detail
