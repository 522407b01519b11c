#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include <stoker/collate.hpp>
#include <stoker/config.hpp>

#include "collate/collator.hpp"

namespace stoker::detail {

/// In the order of `CollateMode`.
inline constexpr std::array<std::string_view, 5> kCollateModes = {"stack", "concat", "pad", "pad2d",
                                                                  "padimage"};

/// Reads the keys beside "mode". `setting` may also be a string, or missing.
CollateOptions parse_collate_options(CollateMode mode, const Setting& setting);

/// A collator for the field `name`. Throws a `ConfigError` if the options do not suit each other,
/// or records of `type`.
std::unique_ptr<Collator> make_collator(const std::string& name, const RecordType& type,
                                        const CollateOptions& options);

// The same for each kind of mode, with options that are checked.
std::unique_ptr<Collator> make_stack(const std::string& name, DType dtype);
std::unique_ptr<Collator> make_concat(const std::string& name, DType dtype,
                                      const CollateOptions& options);
std::unique_ptr<Collator> make_pad(const std::string& name, const RecordType& type,
                                   const CollateOptions& options);

}  // namespace stoker::detail
