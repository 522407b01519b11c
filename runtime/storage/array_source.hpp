#pragma once

#include <string>

#include <stoker/tensor.hpp>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// The rows of a host array, read in place. `name` is for messages.
SourcePtr array_source(Tensor array, std::string name);

}  // namespace stoker::detail
