#pragma once

#include <cstdint>
#include <span>

#include "kernels/neighbors.hpp"
#include "runtime/graph/node_table.hpp"

namespace stoker::detail {

/// One sample while it grows from its seeds, hop by hop, in scratch memory.
class Expansion {
 public:
  /// `table` holds the seeds.
  Expansion(const kernels::Adjacency& graph, NodeTable& table, Scratch& scratch)
      : graph_(graph), table_(table), scratch_(scratch) {}

  /// Leaves out all edges between the two ends of each pair. `ends` holds the sources and then the
  /// targets, as positions among the table's nodes.
  void leave_out(std::span<const std::uint32_t> ends);

  /// Samples edges into the table's nodes from `first` on, and adds their sources to it. Returns
  /// how many edges each of those nodes got.
  std::span<const std::uint32_t> expand(std::int64_t first, kernels::Fanout fanout, Key key);

  /// Each edge's id, and its source's position among the table's nodes.
  Ids edges() const { return edges_.values(); }
  std::span<const std::uint32_t> sources() const { return sources_.values(); }

 private:
  /// Edges that are left out: into the node at a position, from the node with an id.
  struct Ban {
    auto operator<=>(const Ban&) const = default;

    std::int64_t target;
    std::int64_t source;
  };

  std::int64_t obey_bans(std::int64_t target, kernels::Fanout fanout, kernels::Draws draws,
                         std::span<std::int64_t> picks);
  void follow_links();

  kernels::Adjacency graph_;
  NodeTable& table_;
  Scratch& scratch_;
  /// Sorted.
  std::span<const Ban> bans_;
  /// Picked, but not yet read.
  Growing<std::int64_t> links_;
  /// For `obey_bans`.
  Growing<std::int64_t> allowed_;
  Growing<std::int64_t> edges_;
  Growing<std::uint32_t> sources_;
};

}  // namespace stoker::detail
