#include "runtime/pipeline/make_sampler.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/pipeline/catalog.hpp"

namespace stoker::detail {
namespace {

constexpr std::size_t kMaxHops = 64;
constexpr std::int64_t kMaxNegatives = std::int64_t{1} << 20;

using Graphs = std::map<std::string, Graph>;

/// A whole source, and the place that messages about it name.
struct Array {
  Tensor values;
  std::string place;
};

Array open_array(const Setting& setting, const SourceNames& names) {
  if (!setting) setting.fail("is missing; it takes a path or an object");
  return at_place(setting.place(), [&] {
    const SourcePtr source = open_source(setting, names).source;
    const std::optional<Tensor> dense = source->dense();
    return Array{dense ? *dense : to_tensor(*source),
                 fmt::format("{}: {}", setting.place(), source->name())};
  });
}

bool is_split(const Setting& list) {
  return list.is_object() && (list["sources"] || list["targets"]);
}

/// Reads one array of pairs, or two of their ends. Raises `needed` to the nodes that they name.
EdgeList open_pairs(const Setting& setting, std::optional<std::int64_t> nodes,
                    std::string_view item, const SourceNames& names, std::int64_t& needed) {
  const auto checked = [&](EdgeList list) {
    needed = std::max(needed, list.check(nodes, item));
    return list;
  };
  if (!is_split(setting)) {
    const Array pairs = open_array(setting, {names.formats, names.tensors, {.pairs = true}});
    return at_place(pairs.place, [&] { return checked(EdgeList::of(pairs.values)); });
  }
  setting.allow({"sources", "targets"});
  const Tensor sources = open_array(setting["sources"], names).values;
  const Tensor targets = open_array(setting["targets"], names).values;
  return at_place(setting.place(), [&] { return checked(EdgeList::of(sources, targets)); });
}

Topology named_graph(const Setting& graph, const Graphs& graphs) {
  graph.allow({"memory"});
  if (graphs.empty()) graph.fail("names a graph in memory, but the options hand over none");
  graph["memory"].choice(names_in(graphs));
  return Topology::of(graphs.at(graph["memory"].string()))->to(Device::cpu());
}

/// The graph, if it needs no building.
std::optional<Topology> ready_graph(const Setting& neighbors, const SourceNames& names,
                                    const Graphs& graphs) {
  const Setting edges = neighbors["edges"];
  if (!edges == !neighbors["graph"]) neighbors.fail(R"(takes either "edges" or "graph")");
  if (edges && !(is_split(edges) && edges["offsets"])) return std::nullopt;
  if (neighbors["undirected"] && neighbors["undirected"].boolean()) {
    neighbors["undirected"].fail("applies to a list of edges, but this graph is built already");
  }
  if (!edges) return named_graph(neighbors["graph"], graphs);
  edges.allow({"offsets", "sources"});
  const Tensor offsets = open_array(edges["offsets"], names).values;
  const Tensor sources = open_array(edges["sources"], names).values;
  return at_place(edges.place(), [&] { return Topology::from_csc(offsets, sources); });
}

SamplerSettings parse_settings(const Setting& neighbors) {
  SamplerSettings settings;
  const Setting fanouts = neighbors["fanouts"];
  if (!fanouts) fanouts.fail("is missing; it takes a number for each hop, as in [15, 10, 5]");
  for (const Setting& fanout : fanouts.items()) {
    settings.fanouts.push_back(fanout.integer(kernels::Fanout::kAll, kernels::Fanout::kMax));
  }
  if (settings.fanouts.empty() || settings.fanouts.size() > kMaxHops) {
    fanouts.fail(fmt::format("expected 1 to {} hops, found {}", kMaxHops, settings.fanouts.size()));
  }
  settings.replace = neighbors["replace"] && neighbors["replace"].boolean();
  settings.blocks = neighbors["layout"] && neighbors["layout"].choice({"subgraph", "blocks"}) == 1;
  if (const Setting negatives = neighbors["negatives"]) {
    if (!neighbors["pairs"]) negatives.fail(R"(needs "pairs")");
    settings.negatives = negatives.integer(0, kMaxNegatives);
  }
  return settings;
}

void check_fields(const Setting& neighbors, const Sampler& sampler, const Fields& fields,
                  bool nodes_are_guessed) {
  const auto check = [&](std::size_t list, std::string_view index, std::int64_t needed,
                         std::string_view items) {
    const std::int64_t rows = fields.count(list).value_or(needed);
    if (rows == needed) return;
    std::string hint;
    if (list == 0 && rows == sampler.graph().edges) {
      hint = R"( A field of edges needs "index": "edges".)";
    } else if (list == 0 && rows == sampler.graph().nodes()) {
      hint = R"( A field of nodes needs "index": "nodes".)";
    } else if (items == "nodes" && nodes_are_guessed && rows > needed) {
      hint = fmt::format(R"( If the last nodes have no edges, set "nodes" to {}.)", rows);
    }
    fail<DataError>(R"({}: there are {} {}, but the fields with the index "{}" have {} rows.{})",
                    neighbors.place(), needed, items, index, rows, hint);
  };
  check(1, "nodes", sampler.graph().nodes(), "nodes");
  check(2, "edges", sampler.graph().edges, "edges");
  check(0, "records", sampler.records(), sampler.has_pairs() ? "pairs" : "nodes");
}

}  // namespace

std::unique_ptr<Sampler> make_sampler(const Setting& neighbors, std::uint64_t seed,
                                      const Fields& fields, const SourceNames& names,
                                      const Graphs& graphs) {
  neighbors.allow({"edges", "graph", "fanouts", "nodes", "undirected", "replace", "weights",
                   "layout", "pairs", "negatives"});
  SamplerSettings settings = parse_settings(neighbors);
  std::optional<std::int64_t> nodes;
  if (neighbors["nodes"]) nodes = neighbors["nodes"].integer(0, kMaxGraphNodes);

  std::optional<Topology> graph = ready_graph(neighbors, names, graphs);
  if (graph) {
    if (nodes && nodes != graph->nodes()) {
      neighbors["nodes"].fail(fmt::format("the graph is built, with {} nodes", graph->nodes()));
    }
    nodes = graph->nodes();
  }
  std::int64_t needed = nodes.value_or(0);
  if (const Setting pairs = neighbors["pairs"]) {
    settings.pairs = open_pairs(pairs, nodes, "pair", names, needed);
  }
  if (!graph) {
    const bool undirected = neighbors["undirected"] && neighbors["undirected"].boolean();
    const EdgeList edges = open_pairs(neighbors["edges"], nodes, "edge", names, needed);
    graph = at_place(neighbors.place(), [&] { return Topology::build(edges, needed, undirected); });
  }
  if (neighbors["weights"]) {
    const Array weights = open_array(neighbors["weights"], names);
    graph = at_place(weights.place, [&] { return graph->with_weights(weights.values); });
  }

  auto sampler = std::make_unique<Sampler>(std::move(*graph), std::move(settings), seed);
  check_fields(neighbors, *sampler, fields, !nodes);
  return sampler;
}

}  // namespace stoker::detail
