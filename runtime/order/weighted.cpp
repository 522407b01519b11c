#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/element.hpp"
#include "runtime/base/error.hpp"
#include "runtime/order/order.hpp"

namespace stoker::detail {
namespace {

std::vector<double> weights_of(const Population& population, const Source& source) {
  if (source.type().shape.rank() > 0) {
    fail<DataError>("{}: expected one weight per record, found {}", source.name(),
                    to_string(source.type()));
  }
  const Tensor all = to_tensor(source);
  std::vector<double> weights;
  weights.reserve(population.size());
  population.for_each_block([&](std::int64_t /*first*/, Ids ids, Scratch& /*scratch*/) {
    kernels::dispatch(all.dtype(), [&]<class T>(kernels::Type<T>) {
      const auto* values = static_cast<const std::byte*>(all.data());
      for (const std::int64_t id : ids) {
        const auto weight =
            static_cast<double>(kernels::widen(kernels::load<T>(values + id * sizeof(T))));
        if (!std::isfinite(weight) || weight < 0) {
          fail<DataError>("{}: the weight is {}, but must be finite and not negative",
                          source.locate(id), weight);
        }
        weights.push_back(weight);
      }
    });
  });
  return weights;
}

class WeightedOrder final : public Order {
 public:
  WeightedOrder(Population population, std::vector<std::int64_t> sums, std::int64_t draws, Key key)
      : population_(std::move(population)), sums_(std::move(sums)), draws_(draws), key_(key) {}

  std::int64_t size() const override { return draws_; }

  Picks at(std::int64_t epoch, std::int64_t first, std::int64_t count,
           Scratch& scratch) const override {
    const auto targets = scratch.take<std::int64_t>(count);
    const auto members = scratch.take<std::int64_t>(count);
    const Key key = key_.with(epoch);
    for (std::int64_t i = 0; i < count; ++i)
      targets[i] = key.with(first + i).draws().below(sums_.back());
    // All binary searches advance together, so that their cache misses overlap.
    std::ranges::fill(members, 0);
    for (std::int64_t left = std::ssize(sums_); left > 1; left -= left / 2) {
      for (std::int64_t i = 0; i < count; ++i) {
        members[i] += sums_[members[i] + left / 2 - 1] <= targets[i] ? left / 2 : 0;
      }
    }
    population_.resolve(members);
    return {members};
  }

 private:
  Population population_;
  std::vector<std::int64_t> sums_;
  std::int64_t draws_;
  Key key_;
};

}  // namespace

std::vector<std::int64_t> running_weights(const Population& population, const Source& weights) {
  const std::vector<double> values = weights_of(population, weights);
  const double largest = std::ranges::max(values);
  if (largest == 0)
    fail<DataError>("{}: all weights are 0, so there is nothing to draw", weights.name());
  // Far below 2^64, of which a draw's bias is a share.
  constexpr double kTotal = 0x1p56;
  const double scale = kTotal / static_cast<double>(values.size());
  std::vector<std::int64_t> sums;
  sums.reserve(values.size());
  std::int64_t sum = 0;
  for (const double weight : values) {
    sums.push_back(sum += static_cast<std::int64_t>(std::ceil(weight / largest * scale)));
  }
  return sums;
}

std::unique_ptr<Order> weighted_order(Population population,
                                      std::vector<std::int64_t> running_weights, std::int64_t draws,
                                      Key key) {
  return std::make_unique<WeightedOrder>(std::move(population), std::move(running_weights), draws,
                                         key);
}

}  // namespace stoker::detail
