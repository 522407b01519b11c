#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/graph/growing.hpp"
#include "runtime/storage/selection.hpp"

namespace stoker::detail {

/// Numbers the nodes of one sample after another, in the order in which they first appear. Its
/// memory follows the largest sample rather than the graph, and starting anew clears none of it.
class NodeTable {
 public:
  /// Throws if a sample of this many nodes and edges is too large for 32-bit numbers.
  static void check_size(std::int64_t nodes_and_edges);

  explicit NodeTable(std::int64_t graph_nodes) : graph_nodes_(graph_nodes) {}

  void start_sample();
  /// Spares copying the nodes when about `more` are to come.
  void expect(std::int64_t more, Scratch& scratch) { nodes_.reserve(more, scratch); }
  /// Call it a while before adding the node.
  void prefetch(std::int64_t node) const {
    __builtin_prefetch(entries() + (is_direct() ? node : home_of(node)), 1);
  }
  /// Writes the number of each id, adding those that are new.
  void add(Ids ids, std::uint32_t* numbers, Scratch& scratch);

  /// The sample's nodes, in scratch memory. They stay readable there when more are added.
  Ids nodes() const { return nodes_.values(); }

 private:
  bool is_direct() const { return slots_ == graph_nodes_; }
  std::uint32_t* entries() const { return reinterpret_cast<std::uint32_t*>(memory_.get()); }
  std::int64_t home_of(std::int64_t node) const {
    return static_cast<std::int64_t>(kernels::scramble(node) & (slots_ - 1));
  }
  std::uint32_t& find_hashed(std::int64_t node, const std::int64_t* nodes) const;
  void grow(std::int64_t nodes);

  std::int64_t graph_nodes_;
  Growing<std::int64_t> nodes_;
  /// An entry is `base_` plus a node's number. Any that is lower is left from an earlier sample.
  std::shared_ptr<std::byte> memory_;
  std::uint32_t base_ = 1;
  /// One for each node of the graph, or a smaller power of two, in which nodes are hashed.
  std::int64_t slots_ = 0;
};

}  // namespace stoker::detail
