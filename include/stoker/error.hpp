#pragma once

#include <stdexcept>

namespace stoker {

/// The base of every exception that Stoker throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The pipeline's description is wrong. The message gives the key.
class ConfigError : public Error {
 public:
  using Error::Error;
};

/// The data is missing, damaged or unfit for what was asked. The message gives field, file and
/// record.
class DataError : public Error {
 public:
  using Error::Error;
};

/// CUDA is unavailable, or one of its calls failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A batch did not arrive within `loader.timeout`. Asking again goes on waiting for it.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

}  // namespace stoker
