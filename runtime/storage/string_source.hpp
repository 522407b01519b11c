#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "runtime/storage/source.hpp"

// A string is a record uint8 [?].

namespace stoker::detail {

inline std::string_view text_of(const Tensor& bytes) {
  return {static_cast<const char*>(bytes.data()), static_cast<std::size_t>(bytes.bytes())};
}

inline std::string_view text_of(const Rows& strings, std::int64_t record) {
  return {reinterpret_cast<const char*>(strings.data[record]),
          static_cast<std::size_t>(strings.shapes[record][0])};
}

/// Throws a `ConfigError` unless the records are strings, which the source key `key` needs.
void require_strings(const Source& source, std::string_view key);

/// A copy of `strings`. `name` is for messages.
SourcePtr string_source(std::span<const std::string_view> strings, const std::string& name);

/// The decimal number in each string, as an int64 or a float64. White space around it is allowed.
SourcePtr parsed_numbers(SourcePtr strings, DType dtype);

}  // namespace stoker::detail
