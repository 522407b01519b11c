// The simulated runtime's streams and events.

#include <array>
#include <deque>
#include <mutex>

#include "tests/simulated_cuda/machine.hpp"

struct CUstream_st {
  explicit CUstream_st(int device) : queue(device) {}

  stoker::simulation::Queue queue;
  std::atomic<bool> destroyed = false;
};

struct CUevent_st {
  int device;
  stoker::simulation::Mark mark{};
};

namespace stoker::simulation {
namespace {

using test::Counters;

cudaStream_t new_stream(int device) {
  static std::mutex mutex;
  static auto* const streams = new std::deque<CUstream_st>;
  const std::lock_guard lock(mutex);
  return &streams->emplace_back(device);
}

}  // namespace

Queue& queue_of(cudaStream_t stream) {
  static const std::array<cudaStream_t, kDevices> legacy{new_stream(0), new_stream(1)};
  const int device = current_device();
  if (stream == nullptr || stream == cudaStreamLegacy) return legacy.at(device)->queue;
  if (stream->destroyed.load(std::memory_order_relaxed)) misuse("use of a destroyed stream");
  return stream->queue;
}

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (flags != cudaStreamNonBlocking) misuse("a stream that waits for the legacy stream");
  *stream = new_stream(current_device());
  count(&Counters::live_handles);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  queue_of(stream).close();
  stream->destroyed.store(true, std::memory_order_relaxed);
  count(&Counters::live_handles, -1);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  queue_of(stream).push([mark = event->mark] { mark.reach(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if ((flags & cudaEventDisableTiming) == 0) misuse("an event that pays for timing");
  *event = new CUevent_st{current_device()};
  count(&Counters::live_handles);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  count(&Counters::live_handles, -1);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  Queue& queue = queue_of(stream);
  if (queue.device() != event->device) return report(cudaErrorInvalidResourceHandle);
  event->mark = queue.mark();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  event->mark.reach();
  return cudaSuccess;
}

}  // extern "C"
}  // namespace stoker::simulation
