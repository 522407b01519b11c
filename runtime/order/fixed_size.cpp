#include <algorithm>

#include "runtime/order/batcher.hpp"

namespace stoker::detail {
namespace {

class FixedSizeBatcher final : public Batcher {
 public:
  FixedSizeBatcher(std::unique_ptr<Order> order, std::int64_t size)
      : order_(std::move(order)), size_(size) {}

  std::int64_t units_per_batch() const override { return size_; }

  std::int64_t units(std::int64_t /*epoch*/, std::int64_t limit) const override {
    return std::min(order_->size(), limit);
  }

  double share_before(std::int64_t /*epoch*/, std::int64_t unit) const override {
    return static_cast<double>(unit) / static_cast<double>(order_->size());
  }

  Selection select(const Run& run, Scratch& scratch) const override {
    return {.ids = order_->at(run.epoch, run.begin, run.end - run.begin, scratch).ids,
            .first_position = run.begin};
  }

 private:
  std::unique_ptr<Order> order_;
  std::int64_t size_;
};

}  // namespace

std::unique_ptr<Batcher> fixed_size_batcher(std::unique_ptr<Order> order, std::int64_t size) {
  return std::make_unique<FixedSizeBatcher>(std::move(order), size);
}

}  // namespace stoker::detail
