#include <future>
#include <memory>
#include <span>

#include <stoker/transfer.hpp>

#include "runtime/device/memory.hpp"
#include "runtime/device/stream.hpp"
#include "runtime/transfer/copy.hpp"

namespace stoker {
namespace detail {
namespace {

/// The host copies this much in less time than it takes to start a thread.
constexpr std::int64_t kSmallCopyBytes = std::int64_t{256} << 10;

std::span<std::byte> bytes_in(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data()), static_cast<std::size_t>(tensor.bytes())};
}

/// Runs `work` on a thread of its own. The thread that ends the future is the one that lets go of
/// what `work` holds, which matters to a deleter that needs the caller's locks.
template <class Work>
Future in_background(Work work) {
  return Future(
      [result = std::async(std::launch::async, std::move(work)).share()] { return result.get(); });
}

Future copy_within_host(const Tensor& source) {
  const auto copy = [source] {
    Tensor result = Tensor::empty(source.shape(), source.dtype());
    copy_on_host(bytes_in(source), bytes_in(result).data());
    return result;
  };
  if (source.bytes() > kSmallCopyBytes) return in_background(copy);
  return Future([result = copy()] { return result; });
}

/// `lane` carries the copy, and `user` is the caller's stream on the same GPU.
Tensor copy_with_gpu(const Tensor& source, Device device, const OwnedStream& lane, Stream user) {
  const std::int64_t bytes = source.bytes();
  Tensor result(device == lane.device() ? allocate_in_order(bytes, device, lane.get(), user)
                                        : allocate(bytes, device),
                source.shape(), source.dtype(), device);
  if (source.device().is_cpu()) {
    upload(bytes_in(source), bytes_in(result).data(), lane);
  } else if (device.is_cpu()) {
    download(bytes_in(source).data(), bytes_in(result), lane);
  } else {
    copy_between_gpus(source.data(), result.data(), bytes, device, lane);
  }
  return result;
}

}  // namespace
}  // namespace detail

Tensor Future::wait() {
  if (finish_) {
    tensor_ = finish_();
    finish_ = nullptr;
  }
  return tensor_;
}

Future async_copy(const Tensor& tensor, Device device, Stream stream) {
  if (tensor.device().is_cpu() && device.is_cpu()) return detail::copy_within_host(tensor);

  detail::check_stream(stream);
  const Device gpu = tensor.device().is_cuda() ? tensor.device() : device;
  auto lane = std::make_unique<detail::OwnedStream>(gpu);
  // Recorded for a host tensor too, to refuse a stream of another GPU at once.
  detail::Event written(gpu);
  written.record(stream);
  if (tensor.device().is_cuda()) written.hold_back(lane->get());

  return detail::in_background([tensor, device, stream, lane = std::move(lane)] {
    return detail::copy_with_gpu(tensor, device, *lane, stream);
  });
}

}  // namespace stoker
