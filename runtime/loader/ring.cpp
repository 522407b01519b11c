#include "runtime/loader/ring.hpp"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "runtime/base/error.hpp"
#include "runtime/base/parallel.hpp"

namespace stoker::detail {
namespace {

/// Waking a thread costs some tens of microseconds. Batches that take less than a few times that
/// are handed over with as few wake-ups as possible.
constexpr auto kShortBatch = std::chrono::microseconds(250);

}  // namespace

Ring::Ring(const LoaderSettings& settings, const Schedule& schedule, SlotPool& pool, Build build)
    : settings_(settings),
      schedule_(schedule),
      pool_(pool),
      build_(std::move(build)),
      entries_(settings.short_depth),
      awake_(settings.workers) {
  try {
    for (int i = 0; i < settings.workers; ++i) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} workers: {}", settings.workers, error.what());
  }
}

Ring::~Ring() { stop(); }

void Ring::stop() {
  pool_.close();
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  work_waits_.notify_all();
}

int Ring::depth() const { return batches_are_short() ? settings_.short_depth : settings_.depth; }

std::int64_t Ring::room() const { return started() ? taken_ + depth() - claimed_ : 0; }

bool Ring::batches_are_short() const { return build_time_ && *build_time_ < kShortBatch; }

bool Ring::trainer_helps() const {
  // A trainer that builds a batch can neither give up in time, nor release memory for it.
  return settings_.workers == 0 ||
         (batches_are_short() && !settings_.timeout && !settings_.max_memory);
}

int Ring::useful_workers() const {
  return trainer_helps() ? std::min(settings_.workers, std::max(1, usable_cpus() - 1))
                         : settings_.workers;
}

void Ring::wake_a_worker() {
  const std::int64_t worth_waking = batches_are_short() ? (depth() + 1) / 2 : 1;
  if (awake_ >= useful_workers() || room() - wake_calls_ < worth_waking) return;
  ++awake_;
  ++wake_calls_;
  work_waits_.notify_one();
}

void Ring::work() {
  pthread_setname_np(pthread_self(), "stoker-worker");
  Scratch scratch;
  Lock lock(mutex_);
  while (!stopping_) {
    if (room() > 0 && awake_ <= useful_workers()) {
      build_one(lock, scratch);
      continue;
    }
    --awake_;
    work_waits_.wait(lock, [this] { return wake_calls_ > 0 || stopping_; });
    --wake_calls_;
  }
}

void Ring::build_one(Lock& lock, Scratch& scratch) {
  const Ticket ticket = claimed_++;
  const std::shared_ptr<Itinerary> itinerary = itinerary_;
  wake_a_worker();
  const StayOnThread when_cpus_are_busy(++building_ + wake_calls_ >= usable_cpus());
  lock.unlock();

  const Clock::time_point start = Clock::now();
  Parcel parcel;
  try {
    scratch.clear();
    parcel = build_(ticket, itinerary->step(ticket), scratch);
  } catch (...) {
    parcel.error = std::current_exception();
  }
  // One batch that was held up says little about the next.
  const Clock::duration time = std::min<Clock::duration>(Clock::now() - start, 4 * kShortBatch);

  lock.lock();
  --building_;
  build_time_ = build_time_ ? (7 * *build_time_ + time) / 8 : time;
  if (ticket < taken_) return;
  entry(ticket) = std::move(parcel);
  if (ticket == taken_ && trainer_sleeps_) batch_ready_.notify_one();
}

void Ring::start(Position position) {
  const std::scoped_lock lock(mutex_);
  for (std::optional<Parcel>& parcel : entries_) parcel.reset();
  taken_ = claimed_;
  pool_.cancel_before(taken_);
  itinerary_ = std::make_shared<Itinerary>(schedule_, position, taken_, settings_.short_depth);
  wake_a_worker();
}

void Ring::wait_for_batch(Lock& lock, std::optional<Clock::time_point> deadline) {
  wake_a_worker();
  trainer_sleeps_ = true;
  if (deadline) {
    batch_ready_.wait_until(lock, *deadline);
  } else {
    batch_ready_.wait(lock);
  }
  trainer_sleeps_ = false;
  if (deadline && !entry(taken_) && Clock::now() >= *deadline) {
    pool_.await(-1);
    fail<TimeoutError>("no batch came within loader.timeout, {} s", settings_.timeout->count());
  }
}

Parcel Ring::take() {
  std::optional<Clock::time_point> deadline;
  if (settings_.timeout) {
    deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(*settings_.timeout);
  }
  Lock lock(mutex_);
  pool_.await(taken_);
  while (!entry(taken_)) {
    if (room() > 0 && trainer_helps()) {
      build_one(lock, trainer_scratch_);
    } else {
      wait_for_batch(lock, deadline);
    }
  }
  Parcel parcel = *std::exchange(entry(taken_++), std::nullopt);
  wake_a_worker();
  return parcel;
}

}  // namespace stoker::detail
