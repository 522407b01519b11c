#pragma once

#include <functional>
#include <string>

#include <stoker/registry.hpp>

#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// The format whose columns are the results of a function of the sources under "inputs". They are
/// computed into the cache, unless it has them for this version, these options and these inputs.
Format function_format(const std::string& name, int version,
                       std::function<RecordFunction(const Setting& options)> make);

}  // namespace stoker::detail
