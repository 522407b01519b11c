#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/loader/ring.hpp"
#include "runtime/order/memo.hpp"
#include "runtime/pipeline/pipeline.hpp"

namespace stoker::detail {

/// What is behind a `Loader`: a pipeline, the threads and memory that run it, and a position.
class Feed : public std::enable_shared_from_this<Feed> {
 public:
  Feed(const Setting& root, const Options& options);

  const Pipeline& pipeline() const { return pipeline_; }
  const Schedule& schedule() const { return schedule_; }
  Device device() const { return settings_.device; }
  void set_stream(Stream stream) { stream_ = stream; }

  /// Where the next batch starts.
  Position position() const { return position_; }
  /// Keeps what is prefetched if that is the position already.
  void seek(Position position);
  /// Seeks to a restored position, which holds against `start_epoch` until a batch is taken.
  void resume(Position position);
  void start_epoch(std::int64_t epoch);
  /// Throws the batch's error instead, if it has one, and then stays in front of it.
  std::shared_ptr<const Lease> next();

  /// The pipeline's hashes, as a state has them.
  const std::map<std::string, std::string>& fingerprint();
  /// Thread-safe. Once it has been called, the workers work the totals out ahead.
  StepTotals totals(const Step& step) const;

 private:
  Parcel build(Ticket ticket, const Step& step, Scratch& scratch);
  /// Throws a `SkippableRecord` with `parcel` ready for another attempt.
  void attempt(Ticket ticket, const Step& step, const Omissions& omissions, Parcel& parcel,
               Scratch& scratch);

  const LoaderSettings settings_;
  const Pipeline pipeline_;
  const Schedule schedule_;
  const std::shared_ptr<SlotPool> pool_;
  const std::unique_ptr<Transferer> transferer_;
  Stream stream_ = nullptr;
  Position position_;
  bool resumes_ = false;
  std::map<std::string, std::string> fingerprint_;
  Memo<Run, StepTotals> totals_;
  mutable std::atomic<bool> totals_wanted_ = false;
  /// Last, so that its threads end first.
  Ring ring_;
};

}  // namespace stoker::detail
