#include "runtime/formats/python_literal.hpp"

#include <algorithm>
#include <charconv>

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

using Kind = PythonLiteral::Kind;

constexpr int kMaxNesting = 32;

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text), size_(text.size()) {}

  PythonLiteral whole() {
    PythonLiteral literal = value(0);
    skip_space();
    if (!rest_.empty()) expected("the end");
    return literal;
  }

 private:
  PythonLiteral value(int depth) {
    if (depth > kMaxNesting) expected("fewer nested brackets");
    if (take("(")) return sequence(Kind::tuple, ")", depth);
    if (take("[")) return sequence(Kind::list, "]", depth);
    if (take("{")) return sequence(Kind::dict, "}", depth);
    if (take("True")) return {Kind::boolean, 1};
    if (take("False")) return {Kind::boolean, 0};
    // Python 2 marks Unicode strings with u, and long integers with L.
    if (take("'") || take("u'")) return string('\'');
    if (take("\"") || take("u\"")) return string('"');
    const auto integer = number<std::int64_t>(rest_.size(), 10);
    take("L");
    return {Kind::integer, integer};
  }

  PythonLiteral sequence(Kind kind, std::string_view close, int depth) {
    PythonLiteral literal{kind};
    while (!take(close)) {
      literal.items.push_back(value(depth + 1));
      if (kind == Kind::dict) {
        if (!take(":")) expected("a colon");
        literal.items.push_back(value(depth + 1));
      }
      if (!take(",") && !rest_.starts_with(close)) expected("a comma or a closing bracket");
    }
    return literal;
  }

  PythonLiteral string(char quote) {
    PythonLiteral literal{Kind::string};
    for (char letter = next(); letter != quote; letter = next()) {
      literal.text += letter == '\\' ? escaped() : std::string(1, letter);
    }
    return literal;
  }

  std::string escaped() {
    switch (const char letter = next()) {
      case 'n':
        return "\n";
      case 'r':
        return "\r";
      case 't':
        return "\t";
      case 'x':
        return utf8(number<std::uint32_t>(2, 16));
      case 'u':
        return utf8(number<std::uint32_t>(4, 16));
      case 'U':
        return utf8(number<std::uint32_t>(8, 16));
      default:
        return {letter};
    }
  }

  template <class T>
  T number(std::size_t most_digits, int base) {
    T number = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
    if (error != std::errc()) expected("a value");
    rest_.remove_prefix(end - digits.begin());
    return number;
  }

  char next() {
    if (rest_.empty()) expected("a closing quote");
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  bool take(std::string_view token) {
    skip_space();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail<DataError>("expected {} after {} bytes", what, size_ - rest_.size());
  }

  std::string_view rest_;
  std::size_t size_;
};

}  // namespace

PythonLiteral parse_python_literal(std::string_view text) { return Parser(text).whole(); }

std::string utf8(char32_t character) {
  if (character < 0x80) return {static_cast<char>(character)};
  const int tail = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  std::string bytes(1, static_cast<char>(0xff80 >> tail | character >> 6 * tail));
  for (int i = tail - 1; i >= 0; --i)
    bytes += static_cast<char>(0x80 | (character >> 6 * i & 0x3f));
  return bytes;
}

}  // namespace stoker::detail
