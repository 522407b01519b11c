#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include <stoker/error.hpp>

/// Each target defines this. It may refuse the input with a `stoker::Error`; any other exception is
/// a finding.
void parse(std::string_view input);

/// Makes a finding of a promise that the parser has broken.
inline void require(bool promise) {
  if (!promise) std::abort();
}

/// Whether `bytes` from `offset` on lie within `size` bytes.
inline bool within(std::int64_t offset, std::int64_t bytes, std::int64_t size) {
  return offset >= 0 && bytes >= 0 && bytes <= size - offset;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    parse({reinterpret_cast<const char*>(data), size});
  } catch (const stoker::Error&) {
  }
  return 0;
}
