#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <stoker/stoker.hpp>

#include "tests/support/tensors.hpp"

namespace stoker::test {

using Tensors = std::map<std::string, Tensor>;
using IdLists = std::vector<std::vector<std::int64_t>>;

inline Loader open_json(const std::string& json, Tensors tensors,
                        std::vector<std::string> overrides = {}) {
  return open(Config::parse(json),
              {.overrides = std::move(overrides), .tensors = std::move(tensors)});
}

/// A shuffled loader whose field "x" is the record's id, in batches of 4.
inline Loader open_counting(std::int64_t records, std::vector<std::string> overrides = {}) {
  return open_json(R"({"fields": {"x": {"source": {"memory": "x"}}}, "batch": {"size": 4}})",
                   {{"x", counting({records})}}, std::move(overrides));
}

inline Batch first_batch(Loader loader) { return *loader.begin(); }

/// Each batch's "index".
template <class Range>
IdLists indices(Range&& batches) {
  IdLists lists;
  for (const Batch& batch : batches) lists.push_back(values(batch.host("index")));
  return lists;
}

inline std::vector<std::int64_t> joined(const IdLists& lists) {
  std::vector<std::int64_t> ids;
  for (const auto& list : lists) ids.insert(ids.end(), list.begin(), list.end());
  return ids;
}

/// The names, shapes and bytes of all outputs of a batch on the CPU, for comparing.
inline std::string contents(const Batch& batch) {
  std::string text;
  for (const std::string_view name : batch.names()) {
    const Tensor tensor = batch[name];
    text.append(name).append(to_string(tensor.shape()));
    text.append(static_cast<const char*>(tensor.data()), tensor.bytes());
  }
  return text;
}

}  // namespace stoker::test
