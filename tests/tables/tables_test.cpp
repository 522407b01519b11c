// What only a trainer can see. The values of tables are compared with pyarrow in the Python tests.

#include <gmock/gmock.h>

#include <stoker/error.hpp>
#include <stoker/loader.hpp>
#include <stoker/tables.hpp>

#include "tests/support/files.hpp"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Tables, MustBeAddedAndThenGiveClassNamesBack) {
  const TempFolder folder;
  folder.write("pets.csv", "kind,age\ndog,3\ncat,5\ndog,1\n");
  const auto pipeline = folder.write("pets.json", R"({
    "fields": {"kind": {"source": {"path": "pets.csv", "column": "kind"}, "categories": "auto"},
               "age": {"source": {"path": "pets.csv", "column": "age"}}},
    "order": "sequential", "batch": {"size": 3}})");
  EXPECT_THAT([&] { open(pipeline); }, ThrowsMessage<ConfigError>(HasSubstr("add_tables")));

  Options options;
  add_tables(options.registry);
  Loader loader = open(pipeline, options);
  EXPECT_THAT(loader.categories("kind"), ElementsAre("cat", "dog"));
  const Tensor kinds = (*loader.begin())["kind"];
  const std::span ids = kinds.view<const std::int64_t>();
  EXPECT_THAT(std::vector(ids.begin(), ids.end()), ElementsAre(1, 0, 1));
  EXPECT_THAT([&] { loader.categories("age"); }, ThrowsMessage<ConfigError>(HasSubstr("\"age\"")));
}

}  // namespace
}  // namespace stoker::test
