#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/order/population.hpp"

namespace stoker::detail {

/// Which record stands at each position of each epoch. Immutable and thread-safe.
class Order {
 public:
  virtual ~Order() = default;

  /// Positions in an epoch.
  virtual std::int64_t size() const = 0;
  /// Fills `ids` with the records at the positions from `first` on.
  virtual void records(std::int64_t epoch, std::int64_t first,
                       std::span<std::int64_t> ids) const = 0;
};

std::unique_ptr<Order> sequential_order(Population population);
/// Each member once, in an order that differs from epoch to epoch.
std::unique_ptr<Order> shuffled_order(Population population, Key key);

}  // namespace stoker::detail
