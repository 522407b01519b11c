#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/support/errors.hpp"
#include "tests/support/tensors.hpp"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::PrintToString;

TEST(Tensor, KeepsItsMemoryWhileAnAliasLives) {
  Tensor tail;
  {
    const Tensor whole = counting({4});
    tail = whole.alias(16, {2}, DType::int64);
  }
  EXPECT_THAT(values(tail), ElementsAre(2, 3));
  EXPECT_THAT(error_of([&] { tail.alias(8, {2}, DType::int64); }), HasSubstr("within"));
}

TEST(Tensor, RefusesAViewOfAnotherType) {
  EXPECT_EQ(error_of([] { counting({2}).view<float>(); }), "the tensor holds int64, not float32");
}

TEST(Tensor, BorrowsWithoutACopy) {
  std::vector<float> numbers = {1, 2, 3, 4};
  Tensor::borrow(std::span(numbers), {2, 2}).view<float>()[3] = 9;
  EXPECT_EQ(numbers[3], 9);
  EXPECT_THAT(error_of([&] { Tensor::borrow(std::span(numbers), {5}); }), HasSubstr("4 values"));
}

TEST(Tensor, IsReadOnlyOverConstMemory) {
  const std::vector<float> numbers = {1, 2};
  const Tensor borrowed = Tensor::borrow(std::span(numbers), {2});
  EXPECT_THAT(values<float>(borrowed), ElementsAre(1, 2));
  EXPECT_THAT(error_of([&] { borrowed.view<float>(); }), HasSubstr("read-only"));
}

TEST(Tensor, RefusesShapesThatNoMemoryHolds) {
  EXPECT_THAT(error_of([] { Tensor::empty({-1}, DType::uint8); }), HasSubstr("negative"));
  EXPECT_THAT(error_of([] {
                Tensor::empty({1L << 40, 0, 1L << 40}, DType::uint8);
              }),
              HasSubstr("too large"));
}

TEST(Tensor, PrintsRowsAndShortensLongOnes) {
  EXPECT_EQ(PrintToString(counting<std::uint8_t>({2, 2})), "uint8 [2, 2]\n[[0, 1],\n [2, 3]]");
  EXPECT_EQ(PrintToString(counting({10})), "int64 [10] [0, 1, 2, 3, ..., 6, 7, 8, 9]");
  EXPECT_EQ(PrintToString(tensor<Float16>({Float16(0.5F)}, {})), "float16 [] 0.5");
}

TEST(Float16, RoundsToNearestEven) {
  EXPECT_EQ(Float16(1.0F + 0x1p-11F).bits, 0x3C00);
  EXPECT_EQ(Float16(1.0F + 0x3p-11F).bits, 0x3C02);
  EXPECT_EQ(Float16(65519.0F).bits, 0x7BFF);
  EXPECT_EQ(Float16(-65520.0F).bits, 0xFC00);
  EXPECT_EQ(Float16(0x1p-25F).bits, 0);
  EXPECT_EQ(Float16(0x3p-25F).bits, 2);
  EXPECT_TRUE(std::isnan(static_cast<float>(Float16(std::numeric_limits<float>::quiet_NaN()))));
}

TEST(BFloat16, RoundsToNearestEven) {
  EXPECT_EQ(BFloat16(1.0F + 0x1p-8F).bits, 0x3F80);
  EXPECT_EQ(BFloat16(1.0F + 0x3p-8F).bits, 0x3F82);
  EXPECT_EQ(BFloat16(std::numeric_limits<float>::max()).bits, 0x7F80);
}

}  // namespace
}  // namespace stoker::test
