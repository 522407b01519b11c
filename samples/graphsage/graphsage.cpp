// Classifies the nodes of a citation graph with GraphSAGE, trained on sampled neighbourhoods.
//
//   graphsage FOLDER    reads FOLDER/cora.npz
//   graphsage           generates a small graph instead
//
// The file holds word counts `x` as float32 [nodes, words] and, as int64, classes `y` [nodes],
// `edge_index` [2, edges] and the node ids of each split: `train_idx`, `val_idx` and `test_idx`.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <vector>

#include <stoker/stoker.hpp>

#include "model.hpp"

namespace {

using Arrays = std::map<std::string, stoker::Tensor>;

constexpr const char* kPipeline = SAMPLE_DIR "/graphsage.json";
constexpr int kRuns = 5;
constexpr int kEpochs = 40;

/// A pipeline can name the file itself. This reads it once for all the loaders of all the runs.
Arrays read_graph(const std::filesystem::path& file) {
  Arrays arrays;
  for (const std::string name : {"x", "y", "edge_index", "train_idx", "val_idx", "test_idx"}) {
    stoker::Config source = stoker::Config::parse("{}");
    source.set("path=" + file.string()).set("column=" + name);
    arrays[name] = stoker::FeatureStorage(source.root()).data();
  }
  return arrays;
}

/// Papers that mostly cite their own class. Their words alone say too little to classify them.
Arrays generate_graph() {
  constexpr std::int64_t kNodes = 600;
  constexpr std::int64_t kWords = 64;
  constexpr std::int64_t kClasses = 4;
  std::mt19937_64 random(0);
  // Node i and word i belong to class i % kClasses.
  const auto pick = [&](std::int64_t count, std::int64_t label, double loyalty) {
    const std::int64_t any = std::uniform_int_distribution<std::int64_t>(0, count - 1)(random);
    return std::bernoulli_distribution(loyalty)(random) ? any - any % kClasses + label : any;
  };

  const stoker::Tensor x = stoker::zeros({kNodes, kWords});
  std::vector<std::int64_t> y;
  std::vector<std::int64_t> edges;
  for (std::int64_t node = 0; node < kNodes; ++node) {
    y.push_back(node % kClasses);
    for (int i = 0; i < 6; ++i) row(x, node)[pick(kWords, y[node], 0.3)] += 1;
    for (int i = 0; i < 12; ++i) edges.insert(edges.end(), {pick(kNodes, y[node], 0.8), node});
  }
  return {{"x", x},
          {"y", stoker::from_values(y, {kNodes})},
          {"edge_index", stoker::from_values(edges, {-1, 2})},
          {"train_idx", stoker::arange(0, 140)},
          {"val_idx", stoker::arange(140, 300)},
          {"test_idx", stoker::arange(300, kNodes)}};
}

GraphSage train(const Arrays& graph, int seed) {
  const std::int64_t classes = std::ranges::max(graph.at("y").view<const std::int64_t>()) + 1;
  GraphSage model(graph.at("x").shape()[1], classes, std::mt19937_64(seed));
  stoker::Loader loader =
      stoker::open(kPipeline, {.overrides = {"seed=" + std::to_string(seed)}, .tensors = graph});
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    for (const stoker::Batch& batch : loader.epoch(epoch)) model.train(batch);
  }
  return model;
}

/// The percentage of right answers on a split, with whole neighbourhoods in place of samples.
double evaluate(const GraphSage& model, const Arrays& graph, const std::string& split) {
  stoker::Loader loader =
      stoker::open(kPipeline, {.overrides = {"order.subset.memory=" + split,
                                             "neighbors.fanouts=[-1, -1]", "batch.size=500"},
                               .tensors = graph});
  std::int64_t correct = 0;
  for (const stoker::Batch& batch : loader) correct += model.count_correct(batch);
  return 100 * double(correct) / double(graph.at(split).elements());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::fputs("usage: graphsage [FOLDER that holds cora.npz]\n", stderr);
    return 2;
  }
  if (argc == 1) std::puts("No folder was given, so this is a small generated graph, not Cora.");
  const Arrays graph =
      argc == 1 ? generate_graph() : read_graph(std::filesystem::path(argv[1]) / "cora.npz");

  double total = 0;
  std::printf("seed  validation    test\n");
  for (int seed = 0; seed < kRuns; ++seed) {
    const GraphSage model = train(graph, seed);
    const double accuracy = evaluate(model, graph, "test_idx");
    std::printf("%4d  %9.1f%%  %5.1f%%\n", seed, evaluate(model, graph, "val_idx"), accuracy);
    total += accuracy;
  }
  std::printf("Mean test accuracy of %d seeds: %.2f%%\n", kRuns, total / kRuns);
} catch (const stoker::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
