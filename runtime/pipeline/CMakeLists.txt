target_sources(
  stoker_core PRIVATE
  adapters.cpp
  field.cpp
  make_order.cpp
  pipeline.cpp
  registry.cpp
)
