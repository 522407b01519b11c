#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include <stoker/stoker.hpp>

constexpr std::int64_t kHidden = 32;
constexpr float kDropout = 0.8F;
constexpr float kLearningRate = 0.01F;
constexpr float kWeightDecay = 5e-4F;

inline std::span<float> row(const stoker::Tensor& matrix, std::int64_t i) {
  const std::int64_t width = matrix.shape()[1];
  return matrix.view<float>().subspan(i * width, width);
}

inline float dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

/// A matrix that learns by Adam.
class Weights {
 public:
  Weights(std::int64_t inputs, std::int64_t outputs, std::mt19937_64& random)
      : values_(stoker::zeros({inputs, outputs})),
        mean_(values_.elements()),
        square_(values_.elements()) {
    const float bound = 1 / std::sqrt(float(inputs));
    std::uniform_real_distribution<float> uniform(-bound, bound);
    std::ranges::generate(values_.view<float>(), [&] { return uniform(random); });
  }

  const stoker::Tensor& values() const { return values_; }

  void descend(const stoker::Tensor& gradient) {
    ++steps_;
    const auto rate =
        float(kLearningRate * std::sqrt(1 - std::pow(0.999, steps_)) / (1 - std::pow(0.9, steps_)));
    const auto values = values_.view<float>();
    const auto slopes = gradient.view<const float>();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float slope = slopes[i] + kWeightDecay * values[i];
      mean_[i] += 0.1F * (slope - mean_[i]);
      square_[i] += 0.001F * (slope * slope - square_[i]);
      values[i] -= rate * mean_[i] / (std::sqrt(square_[i]) + 1e-8F);
    }
  }

 private:
  stoker::Tensor values_;
  std::vector<float> mean_;
  std::vector<float> square_;
  int steps_ = 0;
};

/// A batch's sampled edges, which carry messages between its nodes.
class Edges {
 public:
  explicit Edges(const stoker::Batch& batch)
      : index_(batch["edge_index"]), nodes_(batch["nodes"].elements()) {}

  /// For each node, the mean of its sampled neighbours' rows.
  stoker::Tensor mean(const stoker::Tensor& rows) const {
    return stoker::segment_mean(stoker::gather_row(rows, ends(0)), ends(1), nodes_);
  }

  /// The gradient of `mean`: each node's row goes back to its neighbours in equal shares.
  stoker::Tensor spread(const stoker::Tensor& rows) const {
    const stoker::Tensor targets = ends(1);
    const stoker::Tensor degrees =
        stoker::segment_sum(stoker::ones(targets.shape()), targets, nodes_);
    const stoker::Tensor shares = stoker::gather_row(degrees, targets);
    for (float& share : shares.view<float>()) share = 1 / share;
    return matmul(stoker::SparseMatrix("coo", index_, shares, {nodes_, nodes_}), rows);
  }

 private:
  /// Sources (0) or targets (1).
  stoker::Tensor ends(int side) const {
    return stoker::squeeze(stoker::narrow_row(index_, side, side + 1), 0);
  }

  stoker::Tensor index_;
  std::int64_t nodes_;
};

/// The values of a matrix that survive ReLU and dropout. They are few, so products are sparse.
/// ReLU leaves word counts as they are; take it out of the first layer for signed features.
struct Activations {
  Activations() = default;
  Activations(const stoker::Tensor& matrix, float dropout, std::mt19937_64& random)
      : height(matrix.shape()[0]), width(matrix.shape()[1]), scale(1 / (1 - dropout)) {
    std::bernoulli_distribution dropped(dropout);
    const auto all = matrix.view<const float>();
    for (std::int64_t i = 0; i < std::ssize(all); ++i) {
      if (all[i] <= 0 || dropped(random)) continue;
      rows.push_back(i / width);
      columns.push_back(i % width);
      values.push_back(all[i] * scale);
    }
  }

  stoker::SparseMatrix matrix() const { return sparse(rows, columns, {height, width}); }
  stoker::SparseMatrix transposed() const { return sparse(columns, rows, {width, height}); }

  stoker::SparseMatrix sparse(const std::vector<std::int64_t>& i,
                              const std::vector<std::int64_t>& j,
                              const stoker::Shape& shape) const {
    return {"coo", stoker::stack({stoker::from_values(i, {-1}), stoker::from_values(j, {-1})}),
            stoker::from_values(values, {-1}), shape};
  }

  std::int64_t height = 0;
  std::int64_t width = 0;
  float scale = 1;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  std::vector<float> values;
};

/// output = input * own + mean over neighbours of (input * neighbour)
class Layer {
 public:
  Layer(std::int64_t inputs, std::int64_t outputs, std::mt19937_64& random)
      : own_(inputs, outputs, random), neighbour_(inputs, outputs, random) {}

  stoker::Tensor forward(const Activations& input, const Edges& edges) const {
    const stoker::SparseMatrix x = input.matrix();
    return stoker::sum(
        stoker::stack({matmul(x, own_.values()), edges.mean(matmul(x, neighbour_.values()))}), 0);
  }

  /// Carries a gradient from the output back to the matrix that `input` was taken from.
  stoker::Tensor backward(const Activations& input, const Edges& edges,
                          const stoker::Tensor& gradient) const {
    const stoker::Tensor spread = edges.spread(gradient);
    stoker::Tensor result = stoker::zeros({input.height, input.width});
    for (std::size_t k = 0; k < input.values.size(); ++k) {
      const std::int64_t i = input.rows[k];
      const std::int64_t j = input.columns[k];
      row(result, i)[j] = input.scale * (dot(row(gradient, i), row(own_.values(), j)) +
                                         dot(row(spread, i), row(neighbour_.values(), j)));
    }
    return result;
  }

  /// `gradient` is that of the loss with respect to the output for `input`.
  void descend(const Activations& input, const Edges& edges, const stoker::Tensor& gradient) {
    const stoker::SparseMatrix transposed = input.transposed();
    own_.descend(matmul(transposed, gradient));
    neighbour_.descend(matmul(transposed, edges.spread(gradient)));
  }

 private:
  Weights own_;
  Weights neighbour_;
};

/// GraphSAGE (Hamilton, Ying and Leskovec, 2017) with two layers, one for each sampled hop.
class GraphSage {
 public:
  GraphSage(std::int64_t features, std::int64_t classes, std::mt19937_64 random)
      : first_(features, kHidden, random), second_(kHidden, classes, random) {}

  /// Takes one step down the mean cross-entropy of the batch's seeds.
  void train(const stoker::Batch& batch) {
    const Edges edges(batch);
    const Pass pass = forward(batch, edges, kDropout);
    const auto seeds = batch["seeds"].view<const std::int64_t>();
    const auto labels = batch["y"].view<const std::int64_t>();

    const stoker::Tensor gradient = stoker::zeros(pass.scores.shape());
    for (std::size_t n = 0; n < seeds.size(); ++n) {
      const std::vector<float> chances = softmax(row(pass.scores, seeds[n]));
      for (std::int64_t c = 0; c < std::ssize(chances); ++c) {
        row(gradient, seeds[n])[c] += (chances[c] - float(c == labels[n])) / float(seeds.size());
      }
    }
    first_.descend(pass.features, edges, second_.backward(pass.hidden, edges, gradient));
    second_.descend(pass.hidden, edges, gradient);
  }

  std::int64_t count_correct(const stoker::Batch& batch) const {
    const Pass pass = forward(batch, Edges(batch), 0);
    const auto seeds = batch["seeds"].view<const std::int64_t>();
    const auto labels = batch["y"].view<const std::int64_t>();
    std::int64_t correct = 0;
    for (std::size_t n = 0; n < seeds.size(); ++n) {
      const auto scores = row(pass.scores, seeds[n]);
      if (std::ranges::max_element(scores) - scores.begin() == labels[n]) ++correct;
    }
    return correct;
  }

 private:
  struct Pass {
    Activations features;
    Activations hidden;
    stoker::Tensor scores;
  };

  Pass forward(const stoker::Batch& batch, const Edges& edges, float dropout) const {
    // Dropout draws from the batch's seed, so a run repeats exactly.
    std::mt19937_64 random(batch.seed());
    Pass pass;
    pass.features = Activations(batch["x"], dropout, random);
    pass.hidden = Activations(first_.forward(pass.features, edges), dropout, random);
    pass.scores = second_.forward(pass.hidden, edges);
    return pass;
  }

  static std::vector<float> softmax(std::span<const float> scores) {
    const float highest = std::ranges::max(scores);
    std::vector<float> chances;
    for (const float score : scores) chances.push_back(std::exp(score - highest));
    const float sum = std::accumulate(chances.begin(), chances.end(), 0.0F);
    for (float& chance : chances) chance /= sum;
    return chances;
  }

  Layer first_;
  Layer second_;
};
