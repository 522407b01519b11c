#pragma once

#include <stoker/registry.hpp>

namespace stoker {

/// Adds Parquet, Arrow IPC, CSV, TSV, JSON Lines and edge lists. Link `stoker::tables`.
void add_tables(Registry& registry);

}  // namespace stoker
