#include "runtime/order/permutation.hpp"

#include <numeric>

namespace stoker::detail {
namespace {

/// A Feistel network on fewer values has halves too narrow to be uniform.
constexpr std::int64_t kLargestTable = 4096;

}  // namespace

Permutation::Permutation(std::int64_t size, Key key) {
  if (size > kLargestTable) {
    network_.emplace(size, key.bits());
  } else {
    table_.resize(size);
    std::iota(table_.begin(), table_.end(), 0);
    shuffle(std::span(table_), key);
  }
}

void Permutation::apply(std::span<std::int64_t> positions) const {
  if (network_) return network_->permute(positions);
  for (std::int64_t& position : positions) position = table_[position];
}

}  // namespace stoker::detail
