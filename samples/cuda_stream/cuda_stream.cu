// Consumes batches on a CUDA stream of its own. While a kernel works on one batch, the loader
// copies the next ones to the GPU.

#include <cuda_runtime.h>

#include <cstdint>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <vector>

#include <stoker/stoker.hpp>

namespace {

constexpr std::int64_t kRecords = 10'000;
constexpr std::int64_t kWidth = 64;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// Your training step goes here.
__global__ void add_up(const std::uint32_t* values, std::int64_t count, unsigned long long* total) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) atomicAdd(total, values[i]);
}

std::uint64_t run_epoch(stoker::Loader& loader, int epoch, cudaStream_t stream) {
  const auto total = stoker::Tensor::empty({}, stoker::DType::uint64, loader.device());
  check(cudaMemsetAsync(total.data(), 0, total.bytes(), stream));

  for (const stoker::Batch& batch : loader.epoch(epoch)) {
    // The stream already waits for this batch's copy, so the host need not.
    const stoker::Tensor x = batch["x"];
    add_up<<<(x.elements() + 255) / 256, 256, 0, stream>>>(
        static_cast<const std::uint32_t*>(x.data()), x.elements(),
        static_cast<unsigned long long*>(total.data()));
    check(cudaGetLastError());
    // Letting go of the batch is safe too: its memory is reused only after the kernel.
  }
  return stoker::async_copy(total, stoker::Device::cpu(), stream).wait().view<std::uint64_t>()[0];
}

}  // namespace

int main() {
  if (stoker::cuda_device_count() == 0) {
    std::cout << "This sample needs an NVIDIA GPU and its driver, and found none.\n";
    return 0;
  }

  std::vector<std::uint32_t> values(kRecords * kWidth);
  std::iota(values.begin(), values.end(), 0);
  const std::uint64_t expected = std::accumulate(values.begin(), values.end(), std::uint64_t{0});

  cudaStream_t stream = nullptr;
  {
    stoker::Loader loader = stoker::open(
        SAMPLE_DIR "/cuda_stream.json",
        {.tensors = {{"x", stoker::Tensor::borrow(std::span(values), {kRecords, kWidth})}}});
    check(cudaSetDevice(loader.device().index()));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    loader.set_stream(stream);

    for (int epoch = 0; epoch < 3; ++epoch) {
      const std::uint64_t sum = run_epoch(loader, epoch, stream);
      std::cout << "epoch " << epoch << ": sum " << sum << " on " << to_string(loader.device())
                << (sum == expected ? ", as" : ", NOT as") << " on the host\n";
      if (sum != expected) return 1;
    }
  }
  // The stream must outlive every batch that was delivered on it.
  check(cudaStreamDestroy(stream));
}
