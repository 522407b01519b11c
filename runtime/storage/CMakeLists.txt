target_sources(
  stoker_core PRIVATE
  array_source.cpp
  extent_index.cpp
  flat_values.cpp
  free_memory.cpp
  mapped_file.cpp
  offset_index.cpp
  partition.cpp
  preload.cpp
  ragged_source.cpp
  rows.cpp
  scratch.cpp
  sharded_source.cpp
  source.cpp
  strided_source.cpp
  window_source.cpp
)
