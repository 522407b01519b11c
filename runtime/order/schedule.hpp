#pragma once

#include <compare>
#include <cstdint>

#include "runtime/order/batcher.hpp"

namespace stoker::detail {

/// How far a run has come: the units of an epoch that are consumed.
struct Position {
  auto operator<=>(const Position&) const = default;

  std::int64_t epoch = 0;
  std::int64_t unit = 0;
};

struct Step {
  Run run;
  /// After an epoch's last step, the start of the next epoch.
  Position next;
};

/// Deals a batcher's units out into steps.
class Schedule {
 public:
  /// `drop_last` leaves out a short last batch.
  Schedule(const Batcher& batcher, bool drop_last) : batcher_(batcher), drop_last_(drop_last) {}

  /// Whether a step starts at `position`, or else its epoch is over.
  bool has_step(Position position) const;
  /// Throws if there is none.
  Step step_at(Position position) const;
  std::int64_t steps(std::int64_t epoch) const;

 private:
  /// The steps from `position` on, among the units before `limit`.
  std::int64_t steps_within(Position position, std::int64_t limit) const;

  const Batcher& batcher_;
  bool drop_last_;
};

}  // namespace stoker::detail
