#include "runtime/graph/node_table.hpp"

#include <algorithm>
#include <bit>

#include "runtime/base/error.hpp"
#include "runtime/device/memory.hpp"

namespace stoker::detail {
namespace {

constexpr std::int64_t kMaxSize = (std::int64_t{1} << 31) - 1;
/// A hashed table stays at most a quarter full, so that most searches end at their first slot.
constexpr std::int64_t kSlotsPerNode = 4;
/// A slot for each node of the graph spares hashing and comparing, which is worth this many times
/// the memory.
constexpr std::int64_t kDirectFactor = 8;

}  // namespace

void NodeTable::check_size(std::int64_t nodes_and_edges) {
  if (nodes_and_edges <= kMaxSize) return;
  fail<DataError>("a sample has over {} nodes and edges. Use smaller fan-outs or batches.",
                  kMaxSize);
}

void NodeTable::start_sample() {
  base_ += static_cast<std::uint32_t>(nodes_.size());
  nodes_ = {};
  if (base_ > kMaxSize) {
    std::fill_n(entries(), slots_, 0);
    base_ = 1;
  }
}

std::uint32_t& NodeTable::find_hashed(std::int64_t node, const std::int64_t* nodes) const {
  for (std::int64_t slot = home_of(node);; slot = (slot + 1) & (slots_ - 1)) {
    std::uint32_t& entry = entries()[slot];
    if (entry < base_ || nodes[entry - base_] == node) return entry;
  }
}

void NodeTable::grow(std::int64_t nodes) {
  slots_ = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(nodes * kSlotsPerNode));
  if (slots_ * kDirectFactor >= graph_nodes_) slots_ = graph_nodes_;
  memory_ = allocate(slots_ * std::int64_t{sizeof(std::uint32_t)});
  std::fill_n(entries(), slots_, 0);
  std::uint32_t entry = base_;
  for (const std::int64_t node : nodes_.values()) {
    (is_direct() ? entries()[node] : find_hashed(node, nodes_.values().data())) = entry++;
  }
}

void NodeTable::add(Ids ids, std::uint32_t* numbers, Scratch& scratch) {
  const std::int64_t most = nodes_.size() + std::ssize(ids);
  if (!is_direct() && most * kSlotsPerNode > slots_) grow(most);
  std::int64_t* const nodes = nodes_.reserve(std::ssize(ids), scratch) - nodes_.size();
  const std::uint32_t base = base_;
  auto count = static_cast<std::uint32_t>(nodes_.size());
  // Without a branch, since no processor can predict which nodes are new. An old entry wraps
  // around to more than any count.
  const auto number = [&](std::int64_t node, std::uint32_t& entry) {
    const std::uint32_t found = std::min(entry - base, count);
    nodes[count] = node;
    count += found == count ? 1 : 0;
    entry = base + found;
    *numbers++ = found;
  };

  std::uint32_t* const table = entries();
  if (is_direct()) {
    for (const std::int64_t node : ids) number(node, table[node]);
  } else {
    for (const std::int64_t node : ids) number(node, find_hashed(node, nodes));
  }
  nodes_.commit(count - nodes_.size());
}

}  // namespace stoker::detail
