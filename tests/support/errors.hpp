#pragma once

#include <string>

#include <stoker/error.hpp>

namespace stoker::test {

/// The message of the `Kind` that `body` throws, for matching with `HasSubstr`.
template <class Kind = Error, class Body>
std::string error_of(Body body) {
  try {
    body();
  } catch (const Kind& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace stoker::test
