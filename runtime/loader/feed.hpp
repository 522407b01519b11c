#pragma once

#include <memory>
#include <optional>

#include "runtime/loader/ring.hpp"
#include "runtime/pipeline/pipeline.hpp"

namespace stoker::detail {

/// What is behind a `Loader`: a pipeline, the threads and memory that run it, and a position.
class Feed {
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
  /// Throws the batch's error instead, if it has one, and then stays in front of it.
  std::shared_ptr<const Lease> next();

 private:
  Parcel build(Ticket ticket, const Step& step, Scratch& scratch);

  const LoaderSettings settings_;
  const Pipeline pipeline_;
  const Schedule schedule_;
  const std::shared_ptr<SlotPool> pool_;
  const std::unique_ptr<Transferer> transferer_;
  Stream stream_ = nullptr;
  Position position_;
  /// Last, so that its threads end first.
  Ring ring_;
};

}  // namespace stoker::detail
