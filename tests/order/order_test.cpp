#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <set>

#include "runtime/order/permutation.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/loaders.hpp"

namespace stoker::test {
namespace {

using detail::Key;
using detail::Permutation;
using detail::Purpose;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Ids = std::vector<std::int64_t>;

Ids images(std::int64_t size, std::uint64_t seed, Ids positions) {
  Permutation(size, Key(seed, Purpose::shuffle)).apply(positions);
  return positions;
}

/// Pearson's statistic for `cells` equally likely outcomes, in standard deviations from its mean.
double surprise(const std::map<Ids, int>& counts, double cells, double trials) {
  double squares = 0;
  for (const auto& [outcome, count] : counts) squares += 1.0 * count * count;
  return std::abs(squares * cells / trials - trials - (cells - 1)) / std::sqrt(2 * (cells - 1));
}

TEST(Permutation, GivesEachOrderOfFourRecordsEquallyOften) {
  std::map<Ids, int> counts;
  for (int seed = 0; seed < 12000; ++seed) ++counts[images(4, seed, {0, 1, 2, 3})];
  EXPECT_LT(surprise(counts, 24, 12000), 4);
}

TEST(Permutation, SendsNeighboursToUnrelatedPlacesJustAboveTheTableSize) {
  constexpr std::int64_t kSize = 4100;
  constexpr int kTrials = 20000;
  std::map<Ids, int> regions;
  std::map<Ids, int> gaps;
  for (int seed = 0; seed < kTrials; ++seed) {
    const Ids to = images(kSize, seed, {0, 1, 128});
    ++regions[{to[0] * 10 / kSize, to[1] * 10 / kSize, to[2] % 10}];
    ++gaps[{(to[1] - to[0] + kSize) % kSize}];
  }
  EXPECT_LT(surprise(regions, 1000, kTrials), 4);
  EXPECT_LT(surprise(gaps, kSize - 1, kTrials), 4);
}

TEST(Shuffle, GivesEachRecordOnceInANewOrderEachEpoch) {
  Loader loader = open_counting(50);
  std::set<Ids> orders;
  for (int epoch = 0; epoch < 3; ++epoch) {
    Ids ids = joined(indices(loader));
    orders.insert(ids);
    std::ranges::sort(ids);
    EXPECT_EQ(ids, values(counting({50})));
  }
  EXPECT_EQ(orders.size(), 3);
}

TEST(Shuffle, DoesNotTradeSeedForEpoch) {
  EXPECT_NE(indices(open_counting(50, {"seed=1"}).epoch(0)), indices(open_counting(50).epoch(1)));
}

TEST(Shuffle, StartsAtOnceOnBillionsOfRecords) {
  Loader loader =
      open_json(R"({"fields": {"x": {"source": {"memory": "x"}}}, "batch": {"size": 64}})",
                {{"x", Tensor::empty({1L << 33, 0}, DType::uint8)}});
  EXPECT_EQ(loader.steps(), 1L << 27);
  const Ids ids = values((*loader.begin())["index"]);
  EXPECT_GT(std::ranges::max(ids), 1L << 32);
  EXPECT_LT(std::ranges::max(ids), 1L << 33);
}

TEST(FixedSize, KeepsOrDropsAShortLastBatch) {
  EXPECT_EQ(indices(open_counting(6, {"order=sequential"})), (IdLists{{0, 1, 2, 3}, {4, 5}}));
  EXPECT_EQ(indices(open_counting(6, {"order=sequential", "batch.last=drop"})),
            (IdLists{{0, 1, 2, 3}}));
  EXPECT_THAT(error_of([] { open_counting(3, {"batch.last=drop"}); }), HasSubstr("no steps"));
}

Ids subset_order(const Tensor& picks) {
  return joined(
      indices(open_json(R"({"fields": {"x": {"source": {"memory": "x"}}}, "batch": {"size": 2},
    "order": {"mode": "sequential", "subset": {"memory": "picks"}}})",
                        {{"x", counting({4})}, {"picks", picks}})));
}

TEST(Subset, TakesIdsOrAMask) {
  EXPECT_THAT(subset_order(tensor<std::uint8_t>({3, 0, 3})), ElementsAre(3, 0, 3));
  EXPECT_THAT(subset_order(tensor<bool>({false, true, true, false})), ElementsAre(1, 2));
}

TEST(Subset, RefusesWhatNamesNoRecord) {
  EXPECT_THAT(error_of([] {
                subset_order(tensor({0, 4}));
              }),
              HasSubstr("record 1: the id 4 is out of range"));
  EXPECT_THAT(error_of([] { subset_order(tensor({-1})); }), HasSubstr("the id -1 is out of range"));
  EXPECT_THAT(error_of([] { subset_order(tensor<bool>({true})); }),
              HasSubstr("the mask has 1 values"));
  EXPECT_THAT(error_of([] { subset_order(tensor<float>({1})); }), HasSubstr("found float32"));
}

TEST(Split, PartitionsTheRecordsWhateverThePipelinesSeed) {
  Ids ids = joined(indices(open_counting(10, {"order.subset.split=[0, 0.7]", "seed=1"})));
  EXPECT_EQ(ids.size(), 7);
  for (const auto id :
       joined(indices(open_counting(10, {"order.subset.split=[0.7, 1]", "seed=2"})))) {
    ids.push_back(id);
  }
  EXPECT_THAT(ids, UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));
}

}  // namespace
}  // namespace stoker::test
