#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>

#include "tests/device/counters.hpp"
#include "tests/simulated_cuda/queue.hpp"

/// What the parts of the simulated CUDA runtime share.
namespace stoker::simulation {

inline constexpr int kDevices = 2;

/// Ends the program if no context is current: Stoker must never rely on the default GPU.
int current_device();

/// Null is the current GPU's legacy stream.
Queue& queue_of(cudaStream_t stream);

/// Makes `error` the thread's last error, and returns it.
cudaError_t report(cudaError_t error);

/// Ends the program, for a misuse that a destructor would hide or that hardware need not notice.
[[noreturn]] void misuse(const char* what);

void count(std::int64_t test::Counters::*counter, std::int64_t amount = 1);

}  // namespace stoker::simulation
