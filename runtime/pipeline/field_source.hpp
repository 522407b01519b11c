#pragma once

#include <array>
#include <string_view>

#include <stoker/config.hpp>

#include "runtime/formats/open_source.hpp"

namespace stoker::detail {

/// The keys of a field that say what its stored records are.
inline constexpr auto kFieldSourceKeys =
    std::to_array<std::string_view>({"source", "categories", "missing"});

/// Opens a field's records, as they are before any transform.
OpenedSource open_field_source(const Setting& field, const SourceNames& names);

}  // namespace stoker::detail
