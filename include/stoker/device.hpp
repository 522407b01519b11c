#pragma once

#include <string>

struct CUstream_st;

namespace stoker {

/// Where memory lies: on the host, or on one GPU.
class Device {
 public:
  static constexpr Device cpu() { return Device(-1); }
  static constexpr Device cuda(int index = 0) { return Device(index); }

  constexpr bool is_cpu() const { return index_ < 0; }
  constexpr bool is_cuda() const { return index_ >= 0; }
  /// The GPU's ordinal; -1 for the host.
  constexpr int index() const { return index_; }

  bool operator==(const Device&) const = default;

 private:
  explicit constexpr Device(int index) : index_(index) {}

  int index_;
};

/// A `cudaStream_t`. Null is the legacy default stream.
using Stream = CUstream_st*;

/// The GPUs that this process can use: 0 without a driver, and in a build without CUDA.
int cuda_device_count();

/// "cpu" or "cuda:0".
std::string to_string(Device device);

}  // namespace stoker
