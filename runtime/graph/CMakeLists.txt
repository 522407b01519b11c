target_sources(
  stoker_core PRIVATE
  build.cpp
  edge_list.cpp
  expansion.cpp
  graph.cpp
  node_table.cpp
  sample_neighbors.cpp
  sampler.cpp
  topology.cpp
)
