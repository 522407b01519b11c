#include <gmock/gmock.h>

#include <stoker/collate.hpp>

#include "tests/support/errors.hpp"
#include "tests/support/tensors.hpp"

namespace stoker::test {
namespace {

using enum CollateMode;
using testing::ElementsAre;
using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

Tensors ragged() { return {tensor({1, 2}), tensor({}), tensor({3, 4, 5})}; }

std::string error_from(const Tensors& records, const CollateOptions& options) {
  return error_of([&] { collate(records, options); });
}

TEST(Stack, AddsABatchAxis) {
  const Collated batch = collate(Tensors{tensor({1, 2}), tensor({3, 4})});
  EXPECT_EQ(batch.data.shape(), (Shape{2, 2}));
  EXPECT_THAT(values(batch.data), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(batch.lengths.elements(), 0);
}

TEST(Stack, NamesBothRecordsThatDiffer) {
  EXPECT_THAT(error_from(ragged(), {}), HasSubstr("(record 0 is [2], record 1 is [0])"));
  EXPECT_THAT(error_from({tensor({1}), tensor<float>({1})}, {}),
              HasSubstr("record 1: it is float32 [1]"));
}

TEST(Concat, KeepsAnEmptyRecord) {
  const Collated batch = collate(ragged(), {.mode = concat});
  EXPECT_THAT(values(batch.data), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(values(batch.lengths), ElementsAre(2, 0, 3));
  EXPECT_THAT(values(batch.offsets), ElementsAre(0, 2, 2, 5));
}

TEST(Concat, CutsRowsNotValues) {
  const Collated batch =
      collate(Tensors{counting({3, 2}), counting({1, 2})}, {.mode = concat, .max_length = 2});
  EXPECT_EQ(batch.data.shape(), (Shape{3, 2}));
  EXPECT_THAT(values(batch.data), ElementsAre(0, 1, 2, 3, 0, 1));
}

TEST(Pad, FillsOnTheChosenSideAndMarksData) {
  const Collated batch =
      collate(ragged(), {.mode = pad, .fill = 9, .side = Side::left, .mask = true});
  EXPECT_THAT(values(batch.data), ElementsAre(9, 1, 2, 9, 9, 9, 3, 4, 5));
  EXPECT_THAT(values<bool>(batch.mask), ElementsAre(0, 1, 1, 0, 0, 0, 1, 1, 1));
}

TEST(Pad, CutsFirstAndThenRoundsTheWidthUp) {
  const Collated batch = collate(ragged(), {.mode = pad, .multiple = 2, .max_length = 1});
  EXPECT_THAT(values(batch.data), ElementsAre(1, 0, 0, 0, 3, 0));
  EXPECT_THAT(values(batch.lengths), ElementsAre(1, 0, 1));
}

TEST(Pad, HoldsToAFixedLength) {
  EXPECT_EQ(collate(ragged(), {.mode = pad, .length = 5}).data.shape(), (Shape{3, 5}));
  EXPECT_THAT(error_from(ragged(), {.mode = pad, .length = 2}),
              HasSubstr("record 2: it is 3 long"));
}

TEST(Pad, KeepsAFillExactlyOrRefusesIt) {
  constexpr std::int64_t kBeyondDouble = (1L << 53) + 1;
  EXPECT_EQ(values(collate(ragged(), {.mode = pad, .fill = kBeyondDouble}).data)[2], kBeyondDouble);
  EXPECT_THAT(error_from(ragged(), {.mode = pad, .fill = 0.5}),
              HasSubstr("0.5 does not fit int64"));
  EXPECT_THAT(error_from({counting<std::uint8_t>({1})}, {.mode = pad, .fill = -1}),
              HasSubstr("does not fit"));
}

TEST(Pad2d, TakesEachExtentFromAnotherRecord) {
  const Collated batch =
      collate(Tensors{counting({0, 3}), tensor({7, 8}, {2, 1})}, {.mode = pad2d, .fill = -1});
  EXPECT_EQ(batch.data.shape(), (Shape{2, 2, 3}));
  EXPECT_THAT(values(batch.data), ElementsAre(-1, -1, -1, -1, -1, -1, 7, -1, -1, 8, -1, -1));
  EXPECT_THAT(values(batch.lengths), ElementsAre(0, 3, 2, 1));
}

TEST(PadImage, CutsAndPadsEachPlane) {
  const Collated batch =
      collate(Tensors{counting({2, 1, 3}), counting({2, 2, 1})},
              {.mode = padimage, .fill = 9, .side = Side::left, .mask = true, .max_length = 2});
  EXPECT_EQ(batch.data.shape(), (Shape{2, 2, 2, 2}));
  EXPECT_THAT(values(batch.data), ElementsAre(9, 9, 0, 1, 9, 9, 3, 4, 9, 0, 9, 1, 9, 2, 9, 3));
  EXPECT_THAT(values<bool>(batch.mask), ElementsAre(0, 0, 1, 1, 0, 1, 0, 1));
}

TEST(PadImage, RefusesOtherChannelCounts) {
  EXPECT_THAT(error_from({counting({3, 1, 1}), counting({1, 1, 1})}, {.mode = padimage}),
              HasSubstr("record 0 is [3, 1, 1], record 1 is [1, 1, 1]"));
}

TEST(Collate, RefusesOptionsThatTheModeWouldIgnore) {
  EXPECT_THAT(error_from(ragged(), {.mode = concat, .mask = true}),
              HasSubstr("\"mask\" does not apply"));
  EXPECT_THAT(error_from(ragged(), {.mode = pad2d}), HasSubstr("2 or more dimensions"));
}

}  // namespace
}  // namespace stoker::test
