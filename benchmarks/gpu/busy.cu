#include "benchmarks/gpu/busy.hpp"
#include "kernels/cuda/launch.hpp"
#include "runtime/device/scope.hpp"

namespace stoker::benchmark {
namespace {

struct Busy {
  STOKER_PORTABLE void operator()(std::int64_t /*i*/) const {
    std::uint64_t state = *value;
    for (std::int64_t turn = 0; turn < turns; ++turn) state = state * state + turn;
    *value = state;
  }

  std::uint64_t* value;
  std::int64_t turns;
};

}  // namespace

void keep_busy(const Tensor& tensor, std::int64_t turns, Stream stream) {
  const detail::DeviceScope scope(tensor.device());
  kernels::launch(stream, 1, Busy{static_cast<std::uint64_t*>(tensor.data()), turns});
}

}  // namespace stoker::benchmark
