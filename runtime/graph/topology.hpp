#pragma once

#include <cstdint>
#include <memory>

#include <stoker/graph.hpp>

#include "kernels/neighbors.hpp"
#include "runtime/graph/edge_list.hpp"

namespace stoker::detail {

/// The arrays of a `kernels::Adjacency`, on one device.
struct Topology {
  static const std::shared_ptr<const Topology>& of(const Graph& graph) { return graph.topology_; }

  /// Each node's links are in input order, on any number of threads. The ids must be below `nodes`.
  static Topology build(const EdgeList& edges, std::int64_t nodes, bool undirected);
  /// Checks host arrays, and uses them in place where their types and alignment allow.
  static Topology from_csc(const Tensor& offsets, const Tensor& sources);

  /// The same graph, drawn by these weights. Both must be on the host.
  Topology with_weights(const Tensor& weights) const;
  Topology to(Device device, Stream stream = nullptr) const;

  /// The same graph in other arrays, each of which `change` makes of one of these.
  template <class Change>
  Topology with_arrays(const Change& change) const {
    Topology result = *this;
    for (Tensor* array : {&result.offsets, &result.links, &result.sums, &result.drawable}) {
      *array = change(*array);
    }
    return result;
  }

  std::int64_t nodes() const { return offsets.elements() - 1; }
  Device device() const { return offsets.device(); }
  kernels::Adjacency adjacency() const;

  /// The edges of the input.
  std::int64_t edges = 0;
  Tensor offsets{};
  /// uint32 [links, words]
  Tensor links{};
  int source_words = 1;
  /// Both are empty without weights.
  Tensor sums{};
  Tensor drawable{};
};

}  // namespace stoker::detail
