#include "runtime/order/schedule.hpp"

#include <limits>

#include "runtime/base/error.hpp"

namespace stoker::detail {

std::int64_t Schedule::steps_within(Position position, std::int64_t limit) const {
  const std::int64_t size = batcher_.units_per_batch();
  const std::int64_t units = batcher_.units(position.epoch, limit) - position.unit;
  return (units + (drop_last_ ? 0 : size - 1)) / size;
}

bool Schedule::has_step(Position position) const {
  return steps_within(position, position.unit + batcher_.units_per_batch()) > 0;
}

Step Schedule::step_at(Position position) const {
  if (!has_step(position)) fail<ConfigError>("epoch {} has no steps", position.epoch);
  const std::int64_t end =
      batcher_.units(position.epoch, position.unit + batcher_.units_per_batch());
  const Position after{position.epoch, end};
  return {{position.epoch, position.unit, end},
          has_step(after) ? after : Position{position.epoch + 1}};
}

std::int64_t Schedule::steps(std::int64_t epoch) const {
  return steps_within({epoch}, std::numeric_limits<std::int64_t>::max());
}

}  // namespace stoker::detail
