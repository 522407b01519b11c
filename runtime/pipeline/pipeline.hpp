#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <stoker/loader.hpp>

#include "runtime/graph/sampler.hpp"
#include "runtime/order/batcher.hpp"
#include "runtime/pipeline/fields.hpp"

namespace stoker::detail {

/// Makes the batch of any run of units. It has no threads and no state, so a batch depends on the
/// configuration, the data and its run, and on nothing else.
class Pipeline {
 public:
  /// A batch that is measured but not yet written. It lives in scratch memory.
  struct Draft {
    Layout layout;
    std::span<const Field::Draft> fields;
    std::optional<Sampler::Draft> sample;
  };

  /// `device` is where the batches are bound for.
  Pipeline(const Setting& root, const Options& options, Device device);

  const Batcher& batcher() const { return *batcher_; }
  /// Whether an epoch's short last batch is left out.
  bool drops_last() const { return drops_last_; }
  /// For the trainer's own draws on a batch.
  std::uint64_t seed_of(const Run& run) const;

  Draft measure(const Run& run, Scratch& scratch) const;
  /// Writes the batch into `draft.layout.bytes()` of aligned memory.
  void fill(const Draft& draft, std::byte* slot, Scratch& scratch) const;

 private:
  std::uint64_t seed_;
  std::optional<Fields> fields_;
  /// Null without "neighbors".
  std::unique_ptr<const Sampler> sampler_;
  std::unique_ptr<const Batcher> batcher_;
  bool drops_last_ = false;
};

}  // namespace stoker::detail
