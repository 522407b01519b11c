#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include <stoker/transfer.hpp>

#include "runtime/device/pin.hpp"
#include "tests/device/gpu_test.hpp"
#include "tests/device/trainer.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/files.hpp"
#include "tests/support/tensors.hpp"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr Device kCpu = Device::cpu();

Tensor copy(const Tensor& tensor, Device device) { return async_copy(tensor, device).wait(); }

bool same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() &&
         std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

TEST(HostCopy, GivesNewMemoryWithTheSameValuesAndTheSameOnEachWait) {
  for (const std::int64_t count : {0, 3, 200'001}) {
    const Tensor source = counting({count});
    Future future = async_copy(source, kCpu);
    const Tensor result = future.wait();
    EXPECT_TRUE(same(result, source));
    EXPECT_NE(result.data(), source.data());
    EXPECT_EQ(future.wait().data(), result.data());
  }
}

using AsyncCopy = GpuTest;

TEST_F(AsyncCopy, BringsBackWhatItSentAtSizesAroundItsChunks) {
  const Tensor all = counting<std::int32_t>({4 << 20});
  for (const std::int64_t bytes : {0, 1, (4 << 20) - 1, 4 << 20, (4 << 20) + 1, (13 << 20) + 5}) {
    const Tensor source = all.alias(3, {bytes}, DType::uint8);
    const Tensor on_gpu = copy(source, kGpu);
    const Tensor again = copy(on_gpu, kGpu);
    EXPECT_EQ(again.device(), kGpu);
    EXPECT_NE(again.data(), on_gpu.data());
    EXPECT_TRUE(same(copy(again, kCpu), source)) << bytes << " bytes";
  }
}

TEST_F(AsyncCopy, KeepsShapeAndTypeFromOneGpuToAnother) {
  SKIP_WITHOUT_TWO_GPUS();
  const Tensor source = counting<std::int32_t>({100, 75, 25});
  const Tensor moved = copy(copy(source, Device::cuda(1)), Device::cuda(0));
  EXPECT_EQ(moved.device(), Device::cuda(0));
  EXPECT_TRUE(same(copy(moved, kCpu), source));
}

TEST_F(AsyncCopy, SendsPinnedMemoryAndAMappingThatCannotBePinned) {
  const Tensor pinned = counting({5000});
  const auto pin = detail::Pin::attempt(std::as_bytes(pinned.view<std::int64_t>()), kGpu);
  EXPECT_TRUE(same(copy(copy(pinned, kGpu), kCpu), pinned));

  const TempFolder folder;
  const int file = ::open(folder.write("bytes", "\1\2\3").c_str(), O_RDONLY);
  const std::shared_ptr<const void> mapping(mmap(nullptr, 3, PROT_READ, MAP_SHARED, file, 0),
                                            [](void* address) { munmap(address, 3); });
  close(file);
  const Tensor back = copy(copy(Tensor(mapping, {3}, DType::uint8), kGpu), kCpu);
  EXPECT_THAT(values<std::uint8_t>(back), ElementsAre(1, 2, 3));
}

TEST_F(AsyncCopy, ReadsAfterTheCallersQueuedWork) {
  Trainer trainer;
  const Tensor input = copy(tensor({1, 2, 3}), kGpu);
  const Tensor output = Tensor::empty({3}, DType::int64, kGpu);
  trainer.dawdle();
  trainer.copy(input.data(), output.data(), input.bytes());
  EXPECT_THAT(values(async_copy(output, kCpu, trainer.stream()).wait()), ElementsAre(1, 2, 3));
}

TEST_F(AsyncCopy, FreesItsResultAfterTheCallersQueuedWork) {
  Trainer trainer;
  trainer.dawdle();
  trainer.read(async_copy(tensor({1, 2, 3}), kGpu, trainer.stream()).wait().data(), 24);
  const Tensor other = copy(tensor({7, 8, 9}), kGpu);
  detail::Event legacy(kGpu);
  legacy.record(nullptr);
  legacy.wait();
  EXPECT_THAT(trainer.seen(), ElementsAre(1, 2, 3));
}

TEST_F(AsyncCopy, HoldsItsSourceUntilWaitedForOrDropped) {
  for (const bool waits : {true, false}) {
    auto memory = std::make_shared<std::int64_t>(5);
    const std::weak_ptr<std::int64_t> source = memory;
    std::optional<Future> future = async_copy(Tensor(std::move(memory), {1}, DType::int64), kGpu);
    EXPECT_FALSE(source.expired());
    if (waits) {
      EXPECT_THAT(values(copy(future->wait(), kCpu)), ElementsAre(5));
    } else {
      future.reset();
    }
    EXPECT_TRUE(source.expired());
  }
}

TEST_F(AsyncCopy, RunsManyAtOnceInBoundedPinnedMemory) {
  std::vector<Future> futures;
  for (std::int64_t i = 0; i < 40; ++i) futures.push_back(async_copy(tensor({i, -i}), kGpu));
  for (Future& future : futures) future = async_copy(future.wait(), kCpu);
  for (std::int64_t i = 0; i < 40; ++i) EXPECT_THAT(values(futures[i].wait()), ElementsAre(i, -i));
  EXPECT_LE(added(&Counters::live_pinned_bytes), 32 << 20);
}

TEST_F(AsyncCopy, ThrowsAFailureOnEachWait) {
  Future future = async_copy(copy(tensor({1}), kGpu), Device::cuda(99));
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(error_of<DeviceError>([&] { future.wait(); }), HasSubstr("there is no cuda:99"));
  }
}

TEST(WithoutGpu, AskingForOneSaysWhyAndWhatToDo) {
  if (cuda_device_count() > 0) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT(error_of<DeviceError>([] { copy(tensor({1}), kGpu); }),
              testing::ContainsRegex("(no CUDA|no GPU).*use the device \"cpu\" or \"auto\""));
}

}  // namespace
}  // namespace stoker::test
