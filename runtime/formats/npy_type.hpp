#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <stoker/dtype.hpp>

namespace stoker::detail {

/// The type of a NumPy array's values.
struct NpyType {
  /// Missing for the types that no tensor holds.
  std::optional<DType> dtype;
  /// For messages, as in "complex numbers (<c8)".
  std::string description;
  std::int64_t bytes = 0;
  /// Whether the byte order is the opposite of this machine's.
  bool swapped = false;
};

/// Parses a code such as "<f4". Throws a `DataError` if the size of its values is unknown, as that
/// of Python objects is.
NpyType parse_npy_type(std::string_view code);

/// The code of `dtype` on this machine. NumPy has no bfloat16, which gets that of uint16.
std::string npy_type_code(DType dtype);

}  // namespace stoker::detail
