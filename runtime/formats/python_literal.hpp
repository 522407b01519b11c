#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::detail {

/// A value as Python prints it, of the kinds that the header of a .npy file has.
struct PythonLiteral {
  enum class Kind : std::uint8_t { boolean, integer, string, tuple, list, dict };

  Kind kind;
  /// Of a boolean or an integer.
  std::int64_t number = 0;
  std::string text{};
  /// Of a tuple or a list; of a dict, each key and then its value.
  std::vector<PythonLiteral> items{};
};

/// Parses UTF-8 text that holds one value. Throws a `DataError` for anything else.
PythonLiteral parse_python_literal(std::string_view text);

/// The UTF-8 bytes of a Unicode character.
std::string utf8(char32_t character);

}  // namespace stoker::detail
