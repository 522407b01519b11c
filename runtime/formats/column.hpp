#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include <stoker/config.hpp>

namespace stoker::detail {

/// The position among `names` of the one that `column` gives, which may be missing if there is only
/// one. `file` is for messages.
std::size_t choose_column(const Setting& column, std::span<const std::string_view> names,
                          const std::string& file);

}  // namespace stoker::detail
