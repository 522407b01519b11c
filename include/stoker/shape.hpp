#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace stoker {

/// The extents of a tensor, outermost first. Copying one never allocates.
class Shape {
 public:
  static constexpr int kMaxRank = 16;

  /// The shape of a single value.
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents);
  explicit Shape(std::span<const std::int64_t> extents);

  int rank() const { return static_cast<int>(rank_); }
  /// The product of the extents. Throws if it overflows.
  std::int64_t elements() const;

  std::int64_t operator[](int axis) const { return extents_[axis]; }
  std::int64_t& operator[](int axis) { return extents_[axis]; }
  const std::int64_t* begin() const { return extents_.data(); }
  const std::int64_t* end() const { return extents_.data() + rank_; }

  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, kMaxRank> extents_{};
  std::int64_t rank_ = 0;
};

/// As in "[256, 28, 28]".
std::string to_string(const Shape& shape);

}  // namespace stoker
