#pragma once

#include <mutex>
#include <vector>

#include "runtime/loader/slot_pool.hpp"
#include "runtime/order/schedule.hpp"

namespace stoker::detail {

/// The steps that follow from one position, by ticket. Each follows from the one before, and may
/// take planning; this does that once, under a lock that the trainer does not need.
class Itinerary {
 public:
  /// No ticket is asked for after one that is `depth` or more beyond it.
  Itinerary(const Schedule& schedule, Position start, Ticket first, int depth)
      : schedule_(schedule), position_(start), known_(first), latest_(depth) {}

  Step step(Ticket ticket) {
    const std::scoped_lock lock(mutex_);
    for (; known_ <= ticket; ++known_) {
      position_ = (latest_[known_ % latest_.size()] = schedule_.step_at(position_)).next;
    }
    return latest_[ticket % latest_.size()];
  }

 private:
  const Schedule& schedule_;
  std::mutex mutex_;
  Position position_;
  Ticket known_;
  std::vector<Step> latest_;
};

}  // namespace stoker::detail
