#pragma once

#include <string>

#include <stoker/config.hpp>

#include "runtime/formats/open_source.hpp"
#include "runtime/storage/cache.hpp"

namespace stoker::detail {

/// Text that differs for different values. A missing one counts as null.
std::string spelling(const Setting& value);

/// Adds all that the records of `source` depend on, without opening it: its keys, its files, the
/// values of its tensors and the versions of its functions.
void identify_source(const Setting& source, const SourceNames& names, Identity& identity);

}  // namespace stoker::detail
