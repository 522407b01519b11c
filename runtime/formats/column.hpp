#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <stoker/config.hpp>

#include "runtime/formats/format.hpp"

namespace stoker::detail {

/// The position among `names` of the one that `column` gives, which may be missing if there is only
/// one. `file` is for messages.
std::size_t choose_column(const Setting& column, std::span<const std::string_view> names,
                          const std::string& file);

/// The summary of what `open` gives, or of why it refuses.
ColumnSummary summarize(std::optional<std::string> name, const std::function<SourcePtr()>& open);

}  // namespace stoker::detail
