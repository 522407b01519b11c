target_sources(
  stoker_core PRIVATE
  dtype.cpp
  print.cpp
  shape.cpp
  tensor.cpp
)
