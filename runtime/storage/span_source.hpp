#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// Records of one dimension that lie in place, wherever an index of a format's own says.
class SpanSource : public Source {
 public:
  SpanSource(std::int64_t size, DType dtype) : Source(size, {dtype, {kVaries}}) {}

  Rows read(const Selection& selection, Scratch& scratch) const final {
    const auto data = scratch.take<const std::byte*>(selection.size());
    const auto lengths = scratch.take<std::int64_t>(selection.size());
    find(selection.ids, data, lengths);
    return {type().dtype, Shapes::each(selection.size(), 1, lengths.data()),
            kernels::Addresses<const std::byte>::listed(data.data())};
  }

 private:
  /// Writes each record's address and its number of values.
  virtual void find(Ids ids, std::span<const std::byte*> data,
                    std::span<std::int64_t> lengths) const = 0;
};

}  // namespace stoker::detail
