#pragma once

#include <arrow/result.h>

#include <stoker/error.hpp>

namespace stoker::detail {

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw DataError(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace stoker::detail
