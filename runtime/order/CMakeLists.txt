target_sources(
  stoker_core PRIVATE
  budget.cpp
  fixed_size.cpp
  lengths.cpp
  mix.cpp
  order.cpp
  packing.cpp
  permutation.cpp
  planner.cpp
  population.cpp
  schedule.cpp
  weighted.cpp
  windowed.cpp
)
