# cuda.cpp and cuda_absent.cpp stay out of the core: see stoker_add_back_end.
target_sources(
  stoker_core PRIVATE
  device.cpp
  memory.cpp
  pin.cpp
  pinned_pool.cpp
  stream.cpp
)
