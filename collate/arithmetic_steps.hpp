#pragma once

#include <stoker/config.hpp>

#include "collate/chain.hpp"

// Each reads the options of the transform of its name, and appends it to a chain.

namespace stoker::detail {

void append_scale(const Setting& options, Chain& chain);
void append_normalize(const Setting& options, Chain& chain);
void append_log1p(const Setting& options, Chain& chain);
void append_clamp(const Setting& options, Chain& chain);
void append_modulo(const Setting& options, Chain& chain);

}  // namespace stoker::detail
