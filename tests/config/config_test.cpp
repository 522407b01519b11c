#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include <stoker/config.hpp>

#include "tests/support/errors.hpp"
#include "tests/support/files.hpp"

namespace stoker::test {
namespace {

using testing::HasSubstr;

std::string error_in(const std::string& json) {
  return error_of<ConfigError>([&] { Config::parse(json); });
}

TEST(Config, AllowsCommentsAndAByteOrderMark) {
  EXPECT_EQ(Config::parse("\xEF\xBB\xBF{// why\r\n\"a\": /* how */ 1e3}").root()["a"].integer(),
            1000);
}

TEST(Config, TakesJsonThatIsBuiltInCode) {
  EXPECT_EQ(Config(nlohmann::json{{"batch", {{"size", 2}}}}).root()["batch"]["size"].integer(), 2);
}

TEST(Config, NamesThePlaceOfARepeatedKey) {
  EXPECT_THAT(error_in(R"({"a": [1, {"b": 1, "b": 2}]})"),
              HasSubstr("a[1].b: this key is repeated"));
}

TEST(Config, NamesTheCauseOfUnreadableText) {
  EXPECT_THAT(error_in("{\n\"a\": 1,\n}"), HasSubstr("line 3"));
  EXPECT_THAT(error_in(std::string(10000, '[')), HasSubstr("limit of 64 levels"));
  EXPECT_THAT(error_in(std::string("\xFF\xFE{\0}\0", 6)), HasSubstr("UTF-16"));
}

TEST(Config, ResolvesPathsFromItsFile) {
  const TempFolder folder;
  const Config config =
      Config::read(folder.write("sub/train.json", R"({"a": "x.npy", "b": "/y"})"));
  EXPECT_EQ(config.root()["a"].path(), folder.path() / "sub/x.npy");
  EXPECT_EQ(config.root()["b"].path(), "/y");
}

TEST(Config, SetsAJsonValueOrElseAString) {
  Config config =
      Config::parse(R"({"order": "sequential", "fields": {"x": "a.npy"}, "list": [1]})");
  config.set("loader.workers=2")
      .set("order.subset=a=b.npy")
      .set("fields.x.dtype=int8")
      .set("list.0=5");
  const Setting root = config.root();
  EXPECT_EQ(root["loader"]["workers"].integer(), 2);
  EXPECT_EQ(root["order"]["mode"].string(), "sequential");
  EXPECT_EQ(root["order"]["subset"].string(), "a=b.npy");
  EXPECT_EQ(root["fields"]["x"]["source"].string(), "a.npy");
  EXPECT_EQ(root["list"].items()[0].integer(), 5);
  EXPECT_THAT(error_of([&] { config.set("workers"); }), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(error_of([&] { config.set("list.1=5"); }), HasSubstr("no place"));
}

TEST(Setting, SuggestsTheNearestKey) {
  const Setting root = Config::parse(R"({"batch": {"batch_size": 1}})").root();
  EXPECT_THAT(error_of([&] {
                root["batch"].allow({"last", "size"});
              }),
              HasSubstr("batch.batch_size: unknown key. Did you mean \"size\"?"));
}

TEST(Setting, RefusesNumbersThatItWouldHaveToChange) {
  const Setting root = Config::parse(R"({"a": 2.5, "b": 18446744073709551615, "c": "2"})").root();
  for (const char* key : {"a", "b", "c", "missing"}) {
    EXPECT_THAT(error_of([&] { root[key].integer(); }), HasSubstr("a whole number")) << key;
  }
}

}  // namespace
}  // namespace stoker::test
