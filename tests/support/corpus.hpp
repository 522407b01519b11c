#pragma once

#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "tests/support/files.hpp"
#include "tests/support/loaders.hpp"
#include "tests/support/npy.hpp"

namespace stoker::test {

/// Token files, one for each part. The tokens count from 1 through all parts, so each is unique.
class Corpus {
 public:
  explicit Corpus(const IdLists& parts) : lengths(joined(parts)) {
    std::string paths;
    for (const auto& part : parts) {
      const Tensor values = counting<std::int32_t>({std::reduce(part.begin(), part.end())});
      for (std::int32_t& token : values.view<std::int32_t>())
        token = static_cast<std::int32_t>(++tokens);
      paths += (paths.empty() ? "\"" : ", \"") +
               folder_.write(std::to_string(paths.size()) + ".npy", npy(values)).string() + '"';
    }
    source = R"({"path": [)" + paths + R"(], "lengths": {"memory": "lengths"}})";
  }

  /// A loader with the padded or packed field "x".
  Loader open(const std::string& batch, std::vector<std::string> overrides = {},
              Tensors tensors = {}) const {
    const bool packs = batch.find("pack") != std::string::npos;
    tensors.emplace("lengths", tensor(lengths));
    return open_json(R"({"batch": )" + batch + R"(, "fields": {"x": {"source": )" + source +
                         (packs ? "}}}" : R"(, "collate": "pad"}}})"),
                     std::move(tensors), std::move(overrides));
  }

  std::vector<std::int64_t> lengths;
  std::int64_t tokens = 0;
  std::string source;

 private:
  TempFolder folder_;
};

}  // namespace stoker::test
