#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>

/// A fully connected layer, which sums its gradient until `descend`.
template <std::size_t Inputs, std::size_t Outputs>
class Layer {
 public:
  using Input = std::span<const float, Inputs>;
  using Output = std::array<float, Outputs>;

  explicit Layer(std::mt19937& random) {
    const float bound = std::sqrt(6.0F / (Inputs + Outputs));
    std::uniform_real_distribution<float> uniform(-bound, bound);
    for (Output& row : weights_) std::ranges::generate(row, [&] { return uniform(random); });
  }

  Output forward(Input input) const {
    Output output = bias_;
    for (std::size_t i = 0; i < Inputs; ++i) add(output, input[i], weights_[i]);
    return output;
  }

  /// `gradient` is that of the loss with respect to the output for `input`.
  void accumulate(Input input, const Output& gradient) {
    for (std::size_t i = 0; i < Inputs; ++i) add(weight_gradients_[i], input[i], gradient);
    add(bias_gradient_, 1, gradient);
  }

  /// Carries a gradient from the output back to input `i`.
  float backward(std::size_t i, const Output& gradient) const {
    return std::inner_product(gradient.begin(), gradient.end(), weights_[i].begin(), 0.0F);
  }

  void descend(float rate) {
    for (std::size_t i = 0; i < Inputs; ++i) add(weights_[i], -rate, weight_gradients_[i]);
    add(bias_, -rate, bias_gradient_);
    weight_gradients_ = {};
    bias_gradient_ = {};
  }

 private:
  static void add(Output& sum, float factor, const Output& term) {
    for (std::size_t j = 0; j < Outputs; ++j) sum[j] += factor * term[j];
  }

  std::array<Output, Inputs> weights_{};
  std::array<Output, Inputs> weight_gradients_{};
  Output bias_{};
  Output bias_gradient_{};
};

/// A network with one hidden ReLU layer. Images are flat, one after another.
class Classifier {
 public:
  explicit Classifier(std::mt19937 random) : hidden_(random), output_(random) {}

  /// Takes one step of gradient descent, and returns the batch's summed cross-entropy.
  double train(std::span<const float> images, std::span<const std::int64_t> labels, float rate) {
    double loss = 0;
    for (std::size_t n = 0; n < labels.size(); ++n) loss += learn(nth(images, n), labels[n]);
    hidden_.descend(rate);
    output_.descend(rate);
    return loss;
  }

  std::int64_t count_correct(std::span<const float> images,
                             std::span<const std::int64_t> labels) const {
    std::int64_t correct = 0;
    for (std::size_t n = 0; n < labels.size(); ++n) {
      const Scores scores = output_.forward(features_of(nth(images, n)));
      if (std::ranges::max_element(scores) - scores.begin() == labels[n]) ++correct;
    }
    return correct;
  }

 private:
  static constexpr std::size_t kPixels = 64;
  static constexpr std::size_t kFeatures = 128;
  static constexpr std::size_t kClasses = 10;
  using Image = std::span<const float, kPixels>;
  using Features = std::array<float, kFeatures>;
  using Scores = std::array<float, kClasses>;

  static Image nth(std::span<const float> images, std::size_t n) {
    return images.subspan(n * kPixels).first<kPixels>();
  }

  static Scores softmax(Scores scores) {
    const float highest = std::ranges::max(scores);
    for (float& score : scores) score = std::exp(score - highest);
    const float sum = std::accumulate(scores.begin(), scores.end(), 0.0F);
    for (float& score : scores) score /= sum;
    return scores;
  }

  Features features_of(Image image) const {
    Features features = hidden_.forward(image);
    for (float& feature : features) feature = std::max(feature, 0.0F);
    return features;
  }

  /// Adds one image's gradient to both layers, and returns its loss.
  float learn(Image image, std::int64_t label) {
    const Features features = features_of(image);
    Scores gradient = softmax(output_.forward(features));
    const float loss = -std::log(gradient.at(label));
    gradient[label] -= 1;
    output_.accumulate(features, gradient);

    Features feature_gradient{};
    for (std::size_t i = 0; i < kFeatures; ++i) {
      if (features[i] > 0) feature_gradient[i] = output_.backward(i, gradient);
    }
    hidden_.accumulate(image, feature_gradient);
    return loss;
  }

  Layer<kPixels, kFeatures> hidden_;
  Layer<kFeatures, kClasses> output_;
};
