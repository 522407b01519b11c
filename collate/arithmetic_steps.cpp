#include "collate/arithmetic_steps.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "collate/arithmetic.hpp"
#include "runtime/tensor/dtype.hpp"

namespace stoker::detail {
namespace {

using kernels::Operation;

/// One number, or a list of one per channel.
std::vector<Scalar> operand(const Setting& setting, DType work) {
  if (!setting || (setting.is_list() && setting.items().empty())) {
    setting.fail("takes a number, or a list of one for each channel");
  }
  std::vector<Scalar> values;
  for (const Setting& item : setting.items()) {
    values.push_back(item.scalar());
    if (!encode(values.back(), work)) {
      item.fail(fmt::format("{} does not fit {}", to_string(values.back()), to_string(work)));
    }
  }
  return values;
}

/// Appends a step whose operands may differ along the axis that `options` gives.
void append_by_channel(Arithmetic::Step step, const Setting& options, Chain& chain) {
  const RecordType type = chain.type();
  const std::int64_t channels = std::max(std::ssize(step.a), std::ssize(step.b));
  if (step.a.size() > 1 && step.b.size() > 1 && step.a.size() != step.b.size()) {
    options.fail(fmt::format("the lists have {} and {} values", step.a.size(), step.b.size()));
  }
  if (channels > 1) {
    const int rank = type.shape.rank();
    if (rank == 0) options.fail("a record is a single value, so it has no channels");
    const Setting stated = options["axis"];
    const auto axis = static_cast<int>(stated ? stated.integer(-rank, rank - 1) : 0);
    step.axis = (axis + rank) % rank;
    if (const std::int64_t extent = type.shape[*step.axis];
        extent != kVaries && extent != channels) {
      options.fail(fmt::format(
          "there are values for {} channels, but a record is {}, with {} on axis {}. Set \"axis\" "
          "to the record's axis of channels; -1 is the last.",
          channels, to_string(type), extent, *step.axis));
    }
  }
  chain.append(std::make_unique<Arithmetic>(type, chain.float_type(), std::move(step)));
}

}  // namespace

void append_scale(const Setting& options, Chain& chain) {
  const Setting object = options.expanded("by");
  object.allow({"by", "axis"});
  append_by_channel({Operation::scale, operand(object["by"], chain.float_type())}, object, chain);
}

void append_normalize(const Setting& options, Chain& chain) {
  options.allow({"mean", "std", "axis"});
  const DType work = chain.float_type();
  Arithmetic::Step step{Operation::normalize, operand(options["mean"], work),
                        operand(options["std"], work)};
  for (const Setting& deviation : options["std"].items()) {
    const double value = deviation.number();
    if ((work == DType::float32 ? static_cast<float>(value) : value) == 0) {
      deviation.fail("cannot divide by 0. For a constant channel, use 1.");
    }
  }
  append_by_channel(std::move(step), options, chain);
}

}  // namespace stoker::detail
