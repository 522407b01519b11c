target_sources(
  stoker_core PRIVATE
  array_source.cpp
  rows.cpp
  scratch.cpp
  source.cpp
)
