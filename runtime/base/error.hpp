#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include <stoker/error.hpp>

namespace stoker::detail {

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws the exception in flight again, with "place: " before its message. It keeps its type if it
/// is one of ours, and any other `std::exception` becomes a `DataError`.
[[noreturn]] void rethrow_at(std::string_view place);

/// Runs `body`, and names `place` in whatever it throws.
template <class Body>
decltype(auto) at_place(std::string_view place, Body&& body) {
  try {
    return body();
  } catch (...) {
    rethrow_at(place);
  }
}

}  // namespace stoker::detail
