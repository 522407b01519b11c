target_sources(
  stoker_core PRIVATE
  fixed_size.cpp
  order.cpp
  permutation.cpp
  population.cpp
  schedule.cpp
)
