#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stoker::detail {

/// As in `"a", "b", "c"`. A long list is cut short.
std::string quoted(std::span<const std::string_view> names);

/// The end of a message about an unknown name: the nearest of `names`, and then all of them.
std::string suggest(std::string_view unknown, std::span<const std::string_view> names);

}  // namespace stoker::detail
