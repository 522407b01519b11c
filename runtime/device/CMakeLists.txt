target_sources(
  stoker_core PRIVATE
  device.cpp
  memory.cpp
)
