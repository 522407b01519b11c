#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

#include <stoker/dtype.hpp>
#include <stoker/shape.hpp>

namespace stoker::detail {

/// One array of a batch, as the header of its slot describes it. Offsets count from the slot's
/// start, and from the start of its copy on a device.
struct Output {
  Shape shape;
  std::int64_t offset;
  std::int64_t name_offset;
  std::int64_t name_size;
  DType dtype;
};

/// The outputs of the batch in `slot`.
std::span<const Output> outputs_in(const std::byte* slot);
std::string_view name_of(const Output& output, const std::byte* slot);
/// Null if the batch has no such output.
const Output* find_output(const std::byte* slot, std::string_view name);

/// Where a batch's arrays go in a slot: a header, then each array, aligned. The slot holds no
/// pointer, so that one copy moves it to a device and another process can read it in place.
class Layout {
 public:
  explicit Layout(std::pmr::memory_resource& memory);

  /// Makes room for an array and returns its number. `name` must outlive the layout.
  int add(std::string_view name, DType dtype, const Shape& shape);

  // The rest holds once all arrays are added.

  std::int64_t bytes() const { return header_bytes() + array_bytes_; }
  const Shape& shape(int array) const { return outputs_[array].shape; }
  std::int64_t offset(int array) const { return header_bytes() + outputs_[array].offset; }

  template <class T = std::byte>
  T* find(int array, std::byte* slot) const {
    return reinterpret_cast<T*>(slot + offset(array));
  }

  void write_header(std::byte* slot) const;

 private:
  std::int64_t header_bytes() const;

  /// Offsets here count from the first array and the first name.
  std::pmr::vector<Output> outputs_;
  std::pmr::vector<std::string_view> names_;
  std::int64_t name_bytes_ = 0;
  std::int64_t array_bytes_ = 0;
};

}  // namespace stoker::detail
