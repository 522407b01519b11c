#include "collate/places.hpp"

#include <numeric>

namespace stoker::detail {

Places end_to_end(std::byte* start, const Shapes& shapes, DType dtype, Scratch& scratch) {
  using Addresses = kernels::Addresses<std::byte>;
  const kernels::Counts counts = shapes.elements(scratch);
  if (counts.each == nullptr)
    return {Addresses::strided(start, counts.all * size_of(dtype)), shapes};
  const auto starts = scratch.take<std::int64_t>(shapes.size());
  std::exclusive_scan(counts.each, counts.each + shapes.size(), starts.begin(), std::int64_t{0});
  return {Addresses::indexed(start, size_of(dtype), starts.data()), shapes};
}

std::int64_t total(const kernels::Counts& counts, std::int64_t records) {
  if (counts.each == nullptr) return counts.all * records;
  return std::reduce(counts.each, counts.each + records);
}

}  // namespace stoker::detail
