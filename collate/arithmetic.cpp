#include "collate/arithmetic.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cpu/convert.hpp"
#include "kernels/cpu/copy.hpp"
#include "runtime/base/parallel.hpp"
#include "runtime/tensor/dtype.hpp"

namespace stoker::detail {
namespace {

using kernels::Conversion;

/// About 50 microseconds of copying, against a few to hand it to another thread.
constexpr std::int64_t kBytesPerTask = std::int64_t{512} << 10;
/// Below this, a second thread would wake up to find the work done.
constexpr std::int64_t kBytesToSplit = std::int64_t{4} << 20;

/// A type through which a plain conversion rounds at most once.
DType work_between(DType from, DType to) {
  if (!is_floating(from) && !is_floating(to)) return from == DType::uint64 ? from : DType::int64;
  return from == DType::float64 || to == DType::float64 ? DType::float64 : DType::float32;
}

}  // namespace

Arithmetic::Arithmetic(const RecordType& input, DType to)
    : shape_(input.shape),
      conversion_{.from = input.dtype, .work = work_between(input.dtype, to), .to = to} {}

Arithmetic::Arithmetic(const RecordType& input, DType work, Step step)
    : shape_(input.shape), conversion_{.from = input.dtype, .work = work, .to = work} {
  add(std::move(step));
}

void Arithmetic::add(Step step) {
  if (step.axis) axis_ = step.axis;
  conversion_.channels = std::max({conversion_.channels, std::ssize(step.a), std::ssize(step.b)});
  conversion_.operations[conversion_.count++] = step.operation;
  steps_.push_back(std::move(step));

  const std::int64_t width = conversion_.channels + Conversion::kRepeats;
  operands_ = Tensor::empty({conversion_.count, 2, width}, conversion_.work);
  conversion_.operands = operands_.data();
  auto* out = static_cast<std::byte*>(operands_.data());
  for (const Step& each : steps_) {
    for (const std::vector<Scalar>* operand : {&each.a, &each.b}) {
      for (std::int64_t i = 0; i < width; ++i) {
        const ValueBytes bytes = encode((*operand)[i % operand->size()], conversion_.work).value();
        out = std::copy_n(bytes.begin(), size_of(conversion_.work), out);
      }
    }
  }
}

bool Arithmetic::absorb(const Transform& next) {
  const auto* other = dynamic_cast<const Arithmetic*>(&next);
  if (other == nullptr || conversion_.to != conversion_.work) return false;
  if (!other->steps_.empty()) {
    const bool other_channels =
        axis_ && other->axis_ &&
        (axis_ != other->axis_ || conversion_.channels != other->conversion_.channels);
    if (other_channels || conversion_.work != other->conversion_.work ||
        conversion_.count + other->conversion_.count > Conversion::kMaxOperations) {
      return false;
    }
  }
  for (const Step& step : other->steps_) add(step);
  conversion_.to = other->conversion_.to;
  return true;
}

Shapes Arithmetic::measure(const Rows& rows, const Selection& /*selection*/,
                           Scratch& /*scratch*/) const {
  if (!axis_ || shape_[*axis_] != kVaries) return rows.shapes;
  for (std::int64_t i = 0; i < rows.size(); ++i) {
    if (rows.shapes[i][*axis_] != conversion_.channels) {
      throw RecordError(
          i, fmt::format("its shape is {}, but the transforms have values for {} "
                         "channels on axis {}",
                         to_string(Shape(rows.shapes[i])), conversion_.channels, *axis_));
    }
  }
  return rows.shapes;
}

void Arithmetic::run(const kernels::Runs& runs, std::int64_t begin, std::int64_t end,
                     std::int64_t record, std::int64_t total_bytes) const {
  if (conversion_.is_copy()) {
    kernels::copy_runs(runs, size_of(conversion_.from), begin, end, total_bytes);
  } else if (const auto misfit = kernels::convert_runs(conversion_, runs, begin, end)) {
    throw RecordError(
        record + misfit->run,
        fmt::format("the value {} does not fit {}. Set \"dtype\" to a type that holds it.",
                    to_string(misfit->value), to_string(conversion_.to)));
  }
}

void Arithmetic::apply(const Rows& rows, const Selection& /*selection*/, const Places& places,
                       Scratch& scratch) const {
  kernels::Runs runs{rows.data, places.data, places.kept.elements(scratch)};
  if (axis_) runs.per_channel = rows.shapes.elements(scratch, *axis_ + 1);
  const std::int64_t bytes = total(runs.values, rows.size()) * size_of(conversion_.to);
  if (bytes == 0) return;

  const auto write_lines = [&](std::int64_t record) {
    for_each_line(rows.shapes[record], places.kept[record], *places.grid,
                  [&](std::int64_t from, std::int64_t to, std::int64_t count) {
                    run({.from = {runs.from[record] + from * size_of(conversion_.from)},
                         .to = {runs.to[record] + to * size_of(conversion_.to)},
                         .values = {count},
                         .per_channel = {runs.per_channel[record]},
                         .first = {from}},
                        0, 1, record, 0);
                  });
  };
  const std::int64_t tasks = bytes < kBytesToSplit ? 1 : bytes / kBytesPerTask;
  parallel_for(rows.size(), (rows.size() + tasks - 1) / tasks,
               [&](std::int64_t begin, std::int64_t end) {
                 if (!places.grid) return run(runs, begin, end, 0, bytes);
                 for (std::int64_t record = begin; record < end; ++record) write_lines(record);
               });
}

}  // namespace stoker::detail
