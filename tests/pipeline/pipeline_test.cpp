#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "tests/support/errors.hpp"
#include "tests/support/loaders.hpp"

namespace stoker::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// All of `data` in order, through a field with the given further keys.
Batch through(const std::string& keys, const Tensor& data, const Registry& registry = {}) {
  const std::string json = R"({"order": "sequential", "batch": {"size": 1000000},
    "fields": {"x": {"source": {"memory": "data"}, )" +
                           keys + "}}}";
  return first_batch(
      open(Config::parse(json), {.tensors = {{"data", data}}, .registry = registry}));
}

TEST(Transforms, ApplyInTheListedOrder) {
  const Batch batch = through(R"("dtype": "float32",
    "transforms": [{"normalize": {"mean": 1, "std": 4}}, {"scale": 2}])",
                              tensor<std::uint8_t>({1, 7}));
  EXPECT_THAT(values<float>(batch["x"]), ElementsAre(0, 3));
}

TEST(Transforms, TakeChannelsOnDifferentAxes) {
  const Batch batch =
      through(R"("transforms": [{"scale": [1, 10]}, {"scale": {"by": [1, 2, 3], "axis": -1}}])",
              counting({1, 2, 3}));
  EXPECT_THAT(values(batch["x"]), ElementsAre(0, 2, 6, 30, 80, 150));
  EXPECT_THAT(error_of<ConfigError>([] {
                through(R"("transforms": [{"scale": [1, 2, 3]}])", counting({1, 2, 3}));
              }),
              HasSubstr("Set \"axis\""));
}

TEST(Transforms, NameTheFirstValueThatDoesNotFit) {
  // Large enough to be split among threads.
  const Tensor data = counting<std::int32_t>({100000, 32});
  EXPECT_THAT(error_of<DataError>([&] { through(R"("dtype": "uint16")", data); }),
              AllOf(HasSubstr("fields.x: "),
                    HasSubstr("record 2048: the value 65536 does not fit uint16")));
  EXPECT_THAT(error_of<DataError>([] {
                through(R"("transforms": [{"scale": 0.5}])", tensor({2, 3}));
              }),
              HasSubstr("record 1: the value 1.5 does not fit int64"));
}

TEST(Pipeline, GathersALargeBatchOnSeveralThreads) {
  const Tensor data = counting<std::int32_t>({30000, 101});
  EXPECT_TRUE(values<std::int32_t>(through(R"("collate": "stack")", data)["x"]) ==
              values<std::int32_t>(data));
}

TEST(Pipeline, RefusesFieldsOfDifferentLengths) {
  const auto open_both = [] {
    open_json(R"({"fields": {"a": {"source": {"memory": "a"}}, "b": {"source": {"memory": "b"}}},
                  "batch": {"size": 1}})",
              {{"a", counting({3})}, {"b", counting({4})}});
  };
  EXPECT_THAT(error_of<DataError>(open_both), AllOf(HasSubstr("a has 3"), HasSubstr("b has 4")));
}

TEST(Pipeline, RefusesAFieldNamedLikeAnotherOutput) {
  EXPECT_THAT(error_of([] { open_counting(4, {"fields.index=a.npy"}); }),
              HasSubstr("Choose another"));
  EXPECT_THAT(error_of([] {
                open_json(R"({"fields": {"x": {"source": {"memory": "x"}}, "x.lengths": "b.npy"},
    "batch": {"size": 1}})",
                          {{"x", counting({1})}});
              }),
              HasSubstr("kept for the outputs of \"x\""));
}

Registry extended() {
  Registry registry;
  registry.add_source("stairs", [](const auto& /*file*/, const Setting& options) {
    return Records{options["count"].integer(), [](std::int64_t id) { return counting({id}); }};
  });
  registry.add_transform("draw", [](const Setting& /*options*/) {
    return [](const Tensor& /*record*/, std::uint64_t seed) {
      return tensor<std::uint64_t>({seed}, {});
    };
  });
  registry.add_transform("twice", [](const Setting& /*options*/) {
    return [](const Tensor& record, std::uint64_t /*seed*/) {
      const float value = record.view<const float>()[0];
      if (value < 0) throw std::runtime_error("it is negative");
      return tensor<float>({value, value});
    };
  });
  registry.add_collator("count", [](const Setting& /*options*/) {
    return [](std::span<const Tensor> records) {
      return Tensors{{"", records.back()}, {"n", tensor({std::ssize(records)})}};
    };
  });
  return registry;
}

TEST(Registry, ServesASourceOfTheTrainersOwn) {
  const Batch batch =
      first_batch(open(Config::parse(R"({"order": "sequential", "batch": {"size": 3},
    "fields": {"x": {"source": {"format": "stairs", "options": {"count": 3}}, "collate": "concat"}}})"),
                       {.registry = extended()}));
  EXPECT_THAT(values(batch["x"]), ElementsAre(0, 0, 1));
}

TEST(Registry, RunsATransformBetweenBuiltInOnes) {
  const std::string keys = R"("transforms": [{"scale": 0.5}, {"twice": {}}, {"scale": [1, 4]}])";
  EXPECT_THAT(values<float>(through(keys, tensor({1, 2}), extended())["x"]),
              ElementsAre(0.5, 2, 1, 4));
  EXPECT_THAT(error_of<DataError>([&] {
                through(keys, tensor({1, -2}), extended());
              }),
              HasSubstr("record 1: it is negative"));
  EXPECT_THAT(error_of<ConfigError>([&] { through(keys, tensor({1})); }),
              HasSubstr("twice: unknown key"));
}

TEST(Registry, SaysHowToAddTheMediaComponent) {
  for (const char* keys : {R"("decode": "image")", R"("transforms": [{"resize": 8}])"}) {
    EXPECT_THAT(error_of<ConfigError>([&] {
                  through(keys, counting<std::uint8_t>({1, 4}));
                }),
                HasSubstr("add_media"));
  }
}

TEST(Registry, GivesACollatorTheConvertedRecords) {
  const Batch batch =
      through(R"("collate": "count", "dtype": "float32")", counting({3}), extended());
  EXPECT_THAT(values<float>(batch["x"]), ElementsAre(2));
  EXPECT_THAT(values(batch["x.n"]), ElementsAre(3));
}

std::vector<std::uint64_t> draws(const std::vector<std::string>& overrides) {
  Loader loader = open(Config::parse(R"({"batch": {"size": 7}, "fields": {
    "a": {"source": {"memory": "x"}, "transforms": [{"draw": {}}]},
    "b": {"source": {"memory": "x"}, "transforms": [{"draw": {}}]}}})"),
                       {overrides, {{"x", counting({100})}}, extended()});
  std::vector<std::uint64_t> all;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const Batch& batch : loader) {
      for (std::int64_t i = 0; i < batch.size(); ++i) {
        for (const char* field : {"a", "b"}) all.push_back(batch[field].view<std::uint64_t>()[i]);
      }
    }
  }
  return all;
}

TEST(RandomDraws, DifferByRecordFieldAndEpochButNotByWorkersOrBatchSize) {
  const std::vector<std::uint64_t> inline_draws = draws({"loader.workers=0"});
  EXPECT_EQ(std::set(inline_draws.begin(), inline_draws.end()).size(), 400);
  EXPECT_EQ(draws({"loader.workers=1"}), inline_draws);
  EXPECT_EQ(draws({"loader.workers=8", "batch.size=3"}), inline_draws);
}

TEST(Transforms, KeepLargeIntegersExact) {
  const Tensor ids = tensor({(1L << 62) + 1, -7});
  EXPECT_THAT(values(through(R"("transforms": [{"modulo": 10}])", ids)["x"]), ElementsAre(5, 3));
  EXPECT_THAT(values(through(R"("transforms": [{"clamp": {"min": 0}}])", ids)["x"]),
              ElementsAre((1L << 62) + 1, 0));
  EXPECT_THAT(values<float>(through(R"("transforms": [{"modulo": 2}, {"clamp": [0.25, 1]}])",
                                    tensor<float>({-0.5, 4, 2.5}))["x"]),
              ElementsAre(1, 0.25, 0.5));
}

TEST(Transforms, TakeLogarithmsAsTheLibraryDoes) {
  std::vector<double> inputs = {-1, 0, INFINITY};
  for (double x = 1e-20; x < 1e300; x *= 1.37)
    inputs.insert(inputs.end(), {x, -x / (1 + 1.01 * x)});
  const auto results =
      values<double>(through(R"("transforms": [{"log1p": {}}])", tensor(inputs))["x"]);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    ASSERT_DOUBLE_EQ(results[i], std::log1p(inputs[i]));
  EXPECT_TRUE(std::isnan(
      values<float>(through(R"("transforms": [{"log1p": {}}])", tensor<float>({-2}))["x"])[0]));
}

/// Three records of ids, [12, 1], [] and [0], look up rows [10 id, 10 id + 1].
Batch looked_up(const std::vector<std::string>& overrides) {
  return first_batch(open_json(R"({"order": "sequential", "batch": {"size": 3}, "fields": {
    "ids": {"source": {"memory": "ids", "lengths": {"memory": "n"}}, "transforms": [{"modulo": 10}],
            "collate": {"mode": "pad", "fill": -1, "side": "left"}},
    "e": {"source": {"memory": "table"}, "index": "ids"}}})",
                               {{"ids", tensor<std::int32_t>({12, 1, 0})},
                                {"n", tensor({2, 0, 1})},
                                {"table", tensor({0, 1, 10, 11, 20, 21}, {3, 2})}},
                               overrides));
}

TEST(Lookup, FollowsTheLayoutOfItsIds) {
  const Batch padded = looked_up({"fields.e.collate=pad", "fields.e.collate.fill=7"});
  EXPECT_EQ(padded["e"].shape(), (Shape{3, 2, 2}));
  EXPECT_THAT(values(padded["e"]), ElementsAre(20, 21, 10, 11, 7, 7, 7, 7, 7, 7, 0, 1));
  EXPECT_THAT(values(padded["e.lengths"]), ElementsAre(2, 0, 1));

  const Batch joined = looked_up({R"(fields.ids.collate={"mode": "concat", "max_length": 1})"});
  EXPECT_THAT(values(joined["e"]), ElementsAre(20, 21, 0, 1));
  EXPECT_THAT(values(joined["e.offsets"]), ElementsAre(0, 1, 1, 2));
}

TEST(Lookup, TakesVaryingRecordsByOneIdEach) {
  const Batch batch = looked_up({R"(fields.ids={"source": {"memory": "n"}})",
                                 R"(fields.e.source={"memory": "ids", "lengths": {"memory": "n"}})",
                                 "fields.e.collate=concat"});
  EXPECT_THAT(values<std::int32_t>(batch["e"]), ElementsAre(0, 12, 1));
  EXPECT_THAT(values(batch["e.lengths"]), ElementsAre(1, 2, 0));
}

TEST(Lookup, RefusesALayoutOfItsOwn) {
  EXPECT_THAT(error_of<ConfigError>([] { looked_up({"fields.e.collate=concat"}); }),
              HasSubstr(R"(laid out as "ids" is, by "pad")"));
}

TEST(Lookup, RefusesWhatNamesNoRow) {
  EXPECT_THAT(error_of<DataError>([] { looked_up({"fields.ids.transforms=[]"}); }),
              AllOf(HasSubstr("fields.ids: "), HasSubstr("record 0: the id 12 is out of range")));
  EXPECT_THAT(error_of<ConfigError>([] { looked_up({"fields.ids.dtype=float32"}); }),
              HasSubstr("ids are integers"));
  EXPECT_THAT(error_of<ConfigError>([] { looked_up({"fields.ids.index=e"}); }),
              HasSubstr("in a circle"));
}

}  // namespace
}  // namespace stoker::test
