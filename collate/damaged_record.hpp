#pragma once

#include "runtime/storage/rows.hpp"

namespace stoker::detail {

/// A record whose bytes were read but cannot be decoded. It is the only fault that
/// `"on_error": "skip"` passes over, so it must follow from the record's bytes and draws alone.
class DamagedRecord : public RecordError {
 public:
  using RecordError::RecordError;
};

}  // namespace stoker::detail
