#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <type_traits>
#include <vector>

#include <stoker/ops.hpp>

#include "kernels/element.hpp"
#include "runtime/device/stream.hpp"
#include "tests/device/gpu_test.hpp"

namespace stoker::test {

using Numbers = std::vector<double>;

inline constexpr std::array kIndexTypes{DType::int32, DType::int64};
inline constexpr std::array kFloatTypes{DType::float16, DType::bfloat16, DType::float32,
                                        DType::float64};
inline constexpr std::array kAllTypes{
    DType::boolean,  DType::uint8,   DType::uint16, DType::uint32, DType::uint64,
    DType::int8,     DType::int16,   DType::int32,  DType::int64,  DType::float16,
    DType::bfloat16, DType::float32, DType::float64};

template <class T>
using Arithmetic = std::conditional_t<std::is_class_v<T>, float, T>;

/// `x` as `dtype` holds it.
inline double rounded(double x, DType dtype) {
  return kernels::dispatch(dtype, [x]<class T>(kernels::Type<T>) {
    return static_cast<double>(static_cast<Arithmetic<T>>(T(static_cast<Arithmetic<T>>(x))));
  });
}

/// The base of tests that run once on the CPU and once on a GPU, there on a stream of their own.
/// Values go in and come out as doubles, so that one plain loop is the reference for every dtype.
class OnDevice : public GpuTest, public testing::WithParamInterface<Device> {
 protected:
  void SetUp() override {
    if (device().is_cpu()) return;
    GpuTest::SetUp();
    if (!IsSkipped()) stream_.emplace(device());
  }

  void TearDown() override {
    if (stream_) stream_->wait();
    stream_.reset();
    GpuTest::TearDown();
  }

  static Device device() { return GetParam(); }
  Stream stream() const { return stream_ ? stream_->get() : nullptr; }

  Tensor put(const Tensor& tensor) const { return copy_to(tensor, device(), stream()); }

  Tensor put(const Numbers& numbers, DType dtype, const Shape& shape = {-1}) const {
    const Tensor flat = Tensor::empty({std::ssize(numbers)}, dtype);
    kernels::dispatch(dtype, [&]<class T>(kernels::Type<T>) {
      T* to = static_cast<T*>(flat.data());
      for (const double x : numbers) *to++ = T(static_cast<Arithmetic<T>>(x));
    });
    return reshape(put(flat), shape);
  }

  Tensor on_host(const Tensor& tensor) const {
    EXPECT_EQ(tensor.device(), device());
    return copy_to(tensor, Device::cpu(), stream());
  }

  Numbers get(const Tensor& tensor) const {
    const Tensor copy = on_host(tensor);
    Numbers numbers;
    kernels::dispatch(copy.dtype(), [&]<class T>(kernels::Type<T>) {
      for (const T x : copy.view<T>()) numbers.push_back(static_cast<Arithmetic<T>>(x));
    });
    return numbers;
  }

  testing::AssertionResult holds(const Tensor& tensor, DType dtype, const Shape& shape,
                                 const Numbers& expected) const {
    const Numbers actual = get(tensor);
    const auto same = [dtype](double a, double b) {
      return a == rounded(b, dtype) || (a != a && b != b);
    };
    if (tensor.dtype() == dtype && tensor.shape() == shape &&
        std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), same)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << on_host(tensor) << " is not " << to_string(dtype) << to_string(shape) << " "
           << testing::PrintToString(expected);
  }

  /// Whole numbers in [low, high).
  Numbers draw(std::int64_t count, std::int64_t low, std::int64_t high) {
    Numbers numbers(count);
    for (double& x : numbers) x = low + static_cast<std::int64_t>(random_() % (high - low));
    return numbers;
  }

  /// Small numbers that `dtype` holds exactly, with negative ones where it can.
  Numbers draw(std::int64_t count, DType dtype) {
    return draw(count, dtype >= DType::int8 ? -9 : 0, dtype == DType::boolean ? 2 : 10);
  }

 private:
  std::optional<detail::OwnedStream> stream_;
  std::mt19937_64 random_;
};

}  // namespace stoker::test
