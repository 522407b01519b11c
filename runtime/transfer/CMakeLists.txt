target_sources(
  stoker_core PRIVATE
  device_buffers.cpp
  layout.cpp
  slot.cpp
  transferer.cpp
)
