#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <stoker/tensor.hpp>

// The bytes of .npy files, for `TempFolder::write`. They are made without the library's own writer.

namespace stoker::test {

inline std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> 8 * i);
  return text;
}

inline std::string raw_bytes(const Tensor& array) {
  return {static_cast<const char*>(array.data()), static_cast<std::size_t>(array.bytes())};
}

/// A file whose header holds `dict`, whatever that says.
inline std::string npy_file(std::string dict, std::string_view data = {}, int version = 1) {
  const int length_bytes = version == 1 ? 2 : 4;
  while ((8 + length_bytes + dict.size() + 1) % 64 != 0) dict += ' ';
  return "\x93NUMPY" + little_endian(version, 2) + little_endian(dict.size() + 1, length_bytes) +
         dict + '\n' + std::string(data);
}

/// The header's text. `descr` and `shape` are Python, as in "'<f4'" and "(2, 3)".
inline std::string npy_dict(const std::string& descr, const std::string& shape,
                            bool fortran_order = false) {
  return "{'descr': " + descr + ", 'fortran_order': " + (fortran_order ? "True" : "False") +
         ", 'shape': " + shape + ", }";
}

/// A host tensor as NumPy saves it; bfloat16 as uint16.
inline std::string npy(const Tensor& array) {
  const DType dtype = array.dtype() == DType::bfloat16 ? DType::uint16 : array.dtype();
  const std::string code = std::string(1, size_of(dtype) == 1 ? '|' : '<') + to_string(dtype)[0] +
                           std::to_string(size_of(dtype));
  std::string extents;
  for (const std::int64_t extent : array.shape()) {
    extents += (extents.empty() ? "" : ", ") + std::to_string(extent);
  }
  if (array.rank() == 1) extents += ',';
  return npy_file(npy_dict("'" + code + "'", "(" + extents + ")"), raw_bytes(array));
}

}  // namespace stoker::test
