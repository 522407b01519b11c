target_sources(
  stoker_core PRIVATE
  layout.cpp
  slot.cpp
  transferer.cpp
)
