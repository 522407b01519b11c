target_sources(
  stoker_core PRIVATE
  adapters.cpp
  field.cpp
  field_source.cpp
  make_order.cpp
  make_sampler.cpp
  open_features.cpp
  writer.cpp
  lookup.cpp
  fields.cpp
  pipeline.cpp
  registry.cpp
)
