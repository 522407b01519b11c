#include <stdexcept>

#include "kernels/cuda/launch.hpp"
#include "runtime/device/pin.hpp"
#include "runtime/device/scope.hpp"
#include "tests/device/trainer.hpp"

namespace stoker::test {
namespace {

constexpr std::int64_t kLogBytes = 4 << 20;

struct Dawdle {
  STOKER_PORTABLE void operator()(std::int64_t /*i*/) const {
    for (std::int64_t turn = 0; turn < turns; ++turn) *sink = *sink + 1;
  }

  volatile std::uint8_t* sink;
  std::int64_t turns;
};

struct Copy {
  STOKER_PORTABLE void operator()(std::int64_t i) const { to[i] = from[i]; }

  const std::byte* from;
  std::byte* to;
};

}  // namespace

Trainer::Trainer(Device device)
    : stream_(device),
      log_(detail::allocate_pinned(kLogBytes + 1, device)),
      log_on_device_(detail::Pin::share({log_.get(), kLogBytes}).value().address_on(device)) {
  // CUDA loads a kernel on its first launch, and may synchronise to do so.
  dawdle();
  copy(log_on_device_, log_on_device_ + 1, 1);
  stream_.wait();
}

void Trainer::dawdle() {
  const detail::DeviceScope scope(stream_.device());
  // Each turn crosses the link to the host, which takes a microsecond or two.
  kernels::launch(stream(), 1,
                  Dawdle{reinterpret_cast<std::uint8_t*>(log_on_device_ + kLogBytes), 20'000});
}

void Trainer::copy(const void* from, void* to, std::int64_t bytes) {
  const detail::DeviceScope scope(stream_.device());
  kernels::launch(stream(), bytes,
                  Copy{static_cast<const std::byte*>(from), static_cast<std::byte*>(to)},
                  2 * kernels::kBlockThreads);
}

void Trainer::read(const void* memory, std::int64_t bytes) {
  if (logged_ + bytes > kLogBytes) throw std::length_error("the trainer's log is full");
  copy(memory, log_on_device_ + logged_, bytes);
  logged_ += bytes;
}

}  // namespace stoker::test
