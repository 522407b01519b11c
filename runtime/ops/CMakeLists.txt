target_sources(
  stoker_core PRIVATE
  index_select.cpp
  index_select_on_gpu.cpp
)
