#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace stoker::detail {

/// A rising sequence of numbers, in a little over a bit for each number that it might hold.
class Bitmap {
 public:
  void push_back(std::int64_t number) {
    while (std::ssize(words_) <= number / 64) {
      if (words_.size() % kBlockWords == 0) before_block_.push_back(size_);
      words_.push_back(0);
    }
    words_.back() |= std::uint64_t{1} << number % 64;
    ++size_;
  }

  std::int64_t size() const { return size_; }

  std::int64_t operator[](std::int64_t rank) const {
    const auto block = std::ranges::upper_bound(before_block_, rank) - 1;
    rank -= *block;
    std::int64_t word = (block - before_block_.begin()) * kBlockWords;
    for (; std::popcount(words_[word]) <= rank; ++word) rank -= std::popcount(words_[word]);
    std::uint64_t bits = words_[word];
    for (; rank > 0; --rank) bits &= bits - 1;
    return word * 64 + std::countr_zero(bits);
  }

 private:
  static constexpr std::int64_t kBlockWords = 8;

  std::vector<std::uint64_t> words_;
  std::vector<std::int64_t> before_block_;
  std::int64_t size_ = 0;
};

}  // namespace stoker::detail
