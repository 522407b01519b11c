#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>
#include <set>

#include "tests/support/corpus.hpp"
#include "tests/support/errors.hpp"

namespace stoker::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Ids = std::vector<std::int64_t>;

/// Log-normal with sigma 0.8.
Ids random_lengths(std::int64_t count, double median, std::int64_t longest) {
  std::mt19937 random(7);
  std::lognormal_distribution<double> distribution(std::log(median), 0.8);
  Ids lengths(count);
  for (auto& length : lengths)
    length = std::clamp<std::int64_t>(std::llround(distribution(random)), 1, longest);
  return lengths;
}

/// The share of padding in an epoch, in which each token has to appear once.
double waste(const Corpus& corpus, const std::string& batch_form, std::int64_t most_values) {
  std::vector<std::uint8_t> seen(corpus.tokens + 1);
  std::uint8_t* const times = seen.data();
  double places = 0;
  for (const Batch& batch : corpus.open(batch_form)) {
    const auto tokens = batch["x"].view<std::int32_t>();
    for (const std::int32_t *token = tokens.data(), *end = token + tokens.size(); token != end;
         ++token)
      ++times[*token];
    EXPECT_LE(tokens.size(), most_values);
    places += double(tokens.size());
  }
  EXPECT_EQ(
      std::string_view(reinterpret_cast<char*>(times + 1), corpus.tokens).find_first_not_of('\1'),
      std::string::npos);
  return 1 - double(corpus.tokens) / places;
}

TEST(Budget, WastesLittleOnTypicalLengths) {
  EXPECT_LE(
      waste(Corpus({random_lengths(4L * 8192, 120, 2048)}), R"({"tokens": 8192, "by": "x"})", 8192),
      0.03);
}

TEST(Budget, TakesAsManyRecordsAsFitWithTheirPadding) {
  const Corpus corpus({{1, 5, 2, 4, 0, 3}});
  const auto batches = [&](const std::string& more, const std::string& collate) {
    return indices(
        corpus.open(R"({"tokens": 10, "by": "x")" + more + "}", {"fields.x.collate=" + collate}));
  };
  EXPECT_THAT(batches("", "pad"), UnorderedElementsAre(Ids{1, 3}, Ids{5, 2, 0}, Ids{4}));
  EXPECT_THAT(batches(R"(, "max_size": 2)", "pad"),
              UnorderedElementsAre(Ids{1, 3}, Ids{5, 2}, Ids{0, 4}));
  EXPECT_THAT(batches("", R"({"mode": "pad", "multiple": 4})"),
              UnorderedElementsAre(Ids{1}, Ids{3, 5}, Ids{2, 0}, Ids{4}));
}

TEST(Budget, HoldsEachListedFieldToIt) {
  const Corpus corpus({{1, 1, 4, 1}});
  Loader loader = corpus.open(
      R"({"tokens": 8, "by": ["x", "y"]})",
      {R"(fields.y={"source": {"memory": "y", "lengths": {"memory": "n"}}, "collate": "pad"})"},
      {{"y", counting({11})}, {"n", tensor({1, 8, 1, 1})}});
  EXPECT_THAT(indices(loader), UnorderedElementsAre(Ids{1}, ElementsAre(2, testing::AnyOf(0, 3)),
                                                    testing::SizeIs(1)));
}

TEST(Budget, NamesARecordThatIsTooLongUnlessItIsCutOrFiltered) {
  const Corpus corpus({{2, 9, 3}});
  const std::string batch = R"({"tokens": 8, "by": "x"})";
  EXPECT_THAT(error_of<DataError>([&] { indices(corpus.open(batch)); }),
              AllOf(HasSubstr("fields.x: "), HasSubstr("record 1: it takes 9 tokens")));
  EXPECT_EQ(joined(indices(corpus.open(batch, {"fields.x.collate.max_length=8"}))).size(), 3);
  EXPECT_THAT(indices(corpus.open(batch, {"order.filter.x.max_length=8"})), ElementsAre(Ids{2, 0}));
}

TEST(Filter, KeepsExactlyTheRecordsWithinItsBounds) {
  const Corpus corpus({random_lengths(3000, 10, 100)});
  Ids expected;
  for (std::int64_t id = 0; id < 3000; ++id) {
    if (corpus.lengths[id] >= 12 && corpus.lengths[id] <= 20) expected.push_back(id);
  }
  EXPECT_EQ(joined(indices(corpus.open(R"({"size": 64})", {R"(order={"mode": "sequential",
    "filter": {"x": {"min_length": 12, "max_length": 20}}})"}))),
            expected);
}

TEST(Pack, WastesLittleOnTypicalLengths) {
  EXPECT_LE(waste(Corpus({random_lengths(2L * 8192, 120, 2048)}),
                  R"({"pack": "x", "length": 2048, "rows": 8})", 8L * 2048),
            0.005);
}

TEST(Pack, PlacesEachTokenOnceInRowsOfAnyLength) {
  const Corpus corpus({random_lengths(500, 900, 30000)});
  for (const int length : {7, 64, 4096, 10000}) {
    EXPECT_LE(waste(corpus,
                    R"({"pack": "x", "rows": 50, "window": 300, "length": )" +
                        std::to_string(length) + "}",
                    50L * length),
              0.05);
  }
}

TEST(Pack, DescribesTheSegmentsOfARow) {
  const Batch batch =
      first_batch(Corpus({{3, 2}}).open(R"({"pack": "x", "length": 6, "rows": 1})"));
  EXPECT_THAT(values<std::int32_t>(batch["x"]), ElementsAre(1, 2, 3, 4, 5, 0));
  EXPECT_THAT(values(batch["x.positions"]), ElementsAre(0, 1, 2, 0, 1, 0));
  EXPECT_THAT(values(batch["x.segments"]), ElementsAre(1, 1, 1, 2, 2, 0));
  EXPECT_THAT(values(batch["x.labels"]), ElementsAre(2, 3, -100, 5, -100, -100));
  EXPECT_THAT(values<std::int32_t>(batch["x.cu_seqlens"]), ElementsAre(0, 3, 5, 6));
  EXPECT_THAT(values<std::int32_t>(batch["x.max_seqlen"]), ElementsAre(3));
}

TEST(Pack, CoversEachRowsPaddingWithASequence) {
  const Batch batch = first_batch(
      Corpus({{5, 4}}).open(R"({"pack": "x", "length": 6, "rows": 2})", {"order=sequential"}));
  EXPECT_THAT(values<std::int32_t>(batch["x.cu_seqlens"]), ElementsAre(0, 5, 6, 10, 12));
  EXPECT_THAT(values(batch["x.segments"]), ElementsAre(1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 0, 0));
}

TEST(Pack, SplitsTruncatesOrRefusesALongRecord) {
  const Corpus corpus({{5, 2}});
  const auto pack = [&](const std::string& rule) {
    return first_batch(corpus.open(R"({"pack": "x", "length": 3, "rows": 9})",
                                   {"order=sequential", "batch.long=" + rule}));
  };
  EXPECT_THAT(values<std::int32_t>(pack("split")["x"]), ElementsAre(1, 2, 3, 4, 5, 0, 6, 7, 0));
  EXPECT_THAT(values(pack("split")["index"]), ElementsAre(0, 0, 1));
  EXPECT_THAT(values<std::int32_t>(pack("truncate")["x"]), ElementsAre(1, 2, 3, 6, 7, 0));
  EXPECT_THAT(error_of<DataError>([&] { pack("error"); }),
              HasSubstr("record 0: it takes 5 tokens"));
}

TEST(Pack, EndsRecordsAndMasksLabels) {
  const Corpus corpus({{3, 2}});
  const auto open_masked = [&](const Tensor& lengths) {
    return corpus.open(R"({"pack": "x", "length": 8, "rows": 1, "eos": 99})",
                       {"fields.x.collate.loss_mask=m",
                        R"(fields.m.source={"memory": "m", "lengths": {"memory": "n"}})"},
                       {{"m", tensor<bool>({false, false, true, true, false})}, {"n", lengths}});
  };
  Loader loader = open_masked(tensor({3, 2}));
  const Batch batch = *loader.begin();
  EXPECT_THAT(values<std::int32_t>(batch["x"]), ElementsAre(1, 2, 3, 99, 4, 5, 99, 0));
  EXPECT_THAT(values<bool>(batch["m"]), ElementsAre(0, 0, 1, 1, 1, 0, 0, 0));
  EXPECT_THAT(values(batch["x.labels"]), ElementsAre(-100, 3, 99, -100, -100, -100, -100, -100));
  EXPECT_EQ(batch.step().tokens, 7);
  EXPECT_EQ(batch.step().labels, 2);
  EXPECT_THAT(error_of<DataError>([&] {
                first_batch(open_masked(tensor({2, 3})));
              }),
              HasSubstr("record 0: it has 2 values, but the field that the batch packs has 3"));
}

Ids weighted_draws(const Tensor& weights, int draws) {
  return joined(
      indices(open_json(R"({"fields": {"x": {"source": {"memory": "w"}}}, "batch": {"size": 1000},
    "order": {"mode": "weighted", "weights": {"memory": "w"}}})",
                        {{"w", weights}}, {"order.draws=" + std::to_string(draws)})));
}

TEST(Weighted, DrawsInProportionAndNeverAWeightOfZero) {
  const Ids ids = weighted_draws(tensor<float>({0, 1, 0, 3, 0}), 8000);
  EXPECT_NEAR(std::ranges::count(ids, 1), 2000, 160);
  EXPECT_EQ(std::ranges::count(ids, 1) + std::ranges::count(ids, 3), 8000);
  EXPECT_THAT(error_of([] {
                weighted_draws(tensor<float>({1, NAN}), 1);
              }),
              HasSubstr("record 1: the weight is nan"));
  EXPECT_THAT(error_of([] {
                weighted_draws(tensor<float>({0, 0}), 1);
              }),
              HasSubstr("all weights are 0"));
}

TEST(Weighted, ReachesTheLastOfMoreRecordsThanAFloatCounts) {
  const Tensor weights = Tensor::empty({(1 << 24) + 1}, DType::uint8);
  std::memset(weights.data(), 0, weights.bytes());
  weights.view<std::uint8_t>().back() = 1;
  EXPECT_THAT(weighted_draws(weights, 10), Each(1 << 24));
}

TEST(Mix, KeepsItsProportionsInEachBatchAndFinishesAPartBeforeItRepeats) {
  const Corpus corpus({Ids(7, 1), Ids(50, 1), Ids(3, 1), Ids(4, 1)});
  Loader loader = corpus.open(R"({"size": 10})",
                              {R"(order={"mode": "mix", "weights": [5, 3, 0, 2], "draws": 30})"});
  IdLists drawn(4);
  for (int epoch = 0; epoch < 12; ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) {
      const Ids parts = values(batch["part"]);
      EXPECT_THAT(parts, UnorderedElementsAre(0, 0, 0, 0, 0, 1, 1, 1, 3, 3));
      for (std::size_t i = 0; i < parts.size(); ++i)
        drawn[parts[i]].push_back(values(batch["index"])[i]);
    }
  }
  for (const auto& [part, first, size] : {std::tuple{0, 0, 7}, {1, 7, 50}, {3, 60, 4}}) {
    Ids all(size);
    std::iota(all.begin(), all.end(), first);
    for (auto pass = drawn[part].begin(); drawn[part].end() - pass >= size; pass += size) {
      EXPECT_TRUE(std::is_permutation(all.begin(), all.end(), pass));
    }
  }
}

TEST(Mix, SharesTokensAmongPartsOfVeryDifferentLengths) {
  const Corpus corpus({random_lengths(1000, 1000, 50000), random_lengths(5000, 100, 5000),
                       random_lengths(94000, 10, 500)});
  std::vector<double> tokens(3);
  for (const Batch& batch : corpus.open(R"({"pack": "x", "length": 512, "rows": 64})",
                                        {R"(order={"mode": "mix", "weights": [70, 20, 10]})"})) {
    auto part = batch["part"].view<std::int64_t>().begin();
    const auto bounds = batch["x.cu_seqlens"].view<std::int32_t>();
    const auto segments = batch["x.segments"].view<std::int64_t>();
    for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
      if (segments[bounds[i]] != 0) tokens[*part++] += bounds[i + 1] - bounds[i];
    }
  }
  const double all = tokens[0] + tokens[1] + tokens[2];
  EXPECT_NEAR(tokens[0] / all, 0.7, 0.01);
  EXPECT_NEAR(tokens[1] / all, 0.2, 0.01);
  EXPECT_NEAR(tokens[2] / all, 0.1, 0.01);
}

TEST(Mix, PacksEachPieceOfALongRecordOnceAPass) {
  const Corpus corpus({{9, 2, 14}});
  const Batch batch = first_batch(corpus.open(R"({"pack": "x", "length": 4, "rows": 99})",
                                              {R"(order={"mode": "mix", "weights": [1]})"}));
  std::vector<std::int32_t> tokens = values<std::int32_t>(batch["x"]);
  std::erase(tokens, 0);
  EXPECT_EQ(tokens.size(), 25);
  EXPECT_EQ(std::set(tokens.begin(), tokens.end()).size(), 25);
}

}  // namespace
}  // namespace stoker::test
