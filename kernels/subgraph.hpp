#pragma once

#include <cstdint>

#include "kernels/neighbors.hpp"

// The steps of sampling one hop, as bodies that run on the CPU and on a GPU.

namespace stoker::kernels {

/// Writes how many edges each target gets, and a 0 after the last.
struct CountPicks {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    counts[i] = i == size ? 0 : fanout.picks(graph.candidates(targets[i]).drawable);
  }

  Adjacency graph;
  Fanout fanout;
  const std::int64_t* targets;
  std::int64_t size;
  std::int64_t* counts;
};

/// Writes the links that target `i` picks from `starts[i]` on, and `i` beside each.
struct PickLinks {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    Draws draws(combine(key, targets[i]));
    pick(graph.candidates(targets[i]), fanout, draws, links + starts[i]);
    const std::int64_t first = graph.offsets[targets[i]];
    for (std::int64_t j = starts[i]; j < starts[i + 1]; ++j) {
      links[j] += first;
      owners[j] = i;
    }
  }

  Adjacency graph;
  Fanout fanout;
  std::uint64_t key;
  const std::int64_t* targets;
  const std::int64_t* starts;
  std::int64_t* links;
  std::int64_t* owners;
};

/// Replaces each link by its edge's id, and writes its source.
struct FollowLinks {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    sources[i] = graph.source(links[i]);
    links[i] = graph.edge(links[i]);
  }

  Links graph;
  std::int64_t* links;
  std::int64_t* sources;
};

/// From ids that are sorted stably, writes for each original position where its id first appears,
/// and whether that is there.
struct FindFirst {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    const std::int64_t first = positions[count_up_to(ids, i, ids[i] - 1)];
    firsts[positions[i]] = first;
    is_first[positions[i]] = first == positions[i] ? 1 : 0;
  }

  const std::int64_t* ids;
  const std::int64_t* positions;
  std::int64_t* firsts;
  std::uint8_t* is_first;
};

/// Replaces each value by its position among the `size` ascending ones.
struct Renumber {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    values[i] = count_up_to(ascending, size, values[i]) - 1;
  }

  const std::int64_t* ascending;
  std::int64_t size;
  std::int64_t* values;
};

}  // namespace stoker::kernels
