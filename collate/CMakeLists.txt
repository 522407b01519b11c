target_sources(
  stoker_core PRIVATE
  arithmetic.cpp
  arithmetic_steps.cpp
  chain.cpp
  collate.cpp
  concat.cpp
  extents.cpp
  modes.cpp
  pad.cpp
  padding.cpp
  places.cpp
  stack.cpp
)
