#pragma once

#include <filesystem>
#include <string>

#include <stoker/config.hpp>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

struct MegatronPair {
  std::string values;
  std::string index;
};

/// The names of both files, from that of either.
MegatronPair megatron_pair(const std::string& file);

/// Whether this is a .bin or .idx file that has the other beside it.
bool is_megatron(const std::string& file);

/// The documents of the pair that `file` belongs to, mapped; or its tokens, if `source` cuts them.
SourcePtr open_megatron(const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
