#include "runtime/transfer/layout.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/base/error.hpp"
#include "runtime/device/memory.hpp"
#include "runtime/tensor/shape.hpp"

// A header is the number of outputs as an int64, an `Output` for each, and then their names.

namespace stoker::detail {
namespace {

constexpr std::size_t kUsualOutputs = 16;
constexpr std::int64_t kMaxBatchBytes = std::int64_t{1} << 46;

std::int64_t names_offset(std::size_t outputs) {
  return static_cast<std::int64_t>(sizeof(std::int64_t) + outputs * sizeof(Output));
}

}  // namespace

std::span<const Output> outputs_in(const std::byte* slot) {
  return {reinterpret_cast<const Output*>(slot + sizeof(std::int64_t)),
          static_cast<std::size_t>(*reinterpret_cast<const std::int64_t*>(slot))};
}

std::string_view name_of(const Output& output, const std::byte* slot) {
  return {reinterpret_cast<const char*>(slot + output.name_offset),
          static_cast<std::size_t>(output.name_size)};
}

const Output* find_output(const std::byte* slot, std::string_view name) {
  for (const Output& output : outputs_in(slot)) {
    if (name_of(output, slot) == name) return &output;
  }
  return nullptr;
}

Layout::Layout(std::pmr::memory_resource& memory) : outputs_(&memory), names_(&memory) {
  outputs_.reserve(kUsualOutputs);
  names_.reserve(kUsualOutputs);
}

int Layout::add(std::string_view name, DType dtype, const Shape& shape) {
  outputs_.push_back({shape, array_bytes_, name_bytes_, std::ssize(name), dtype});
  names_.push_back(name);
  name_bytes_ += std::ssize(name);
  array_bytes_ += round_up(bytes_of(shape, dtype), kAlignment);
  if (array_bytes_ > kMaxBatchBytes) fail<DataError>("{} {} is too large", name, to_string(shape));
  return static_cast<int>(outputs_.size()) - 1;
}

std::int64_t Layout::header_bytes() const {
  return round_up(names_offset(outputs_.size()) + name_bytes_, kAlignment);
}

void Layout::write_header(std::byte* slot) const {
  *reinterpret_cast<std::int64_t*>(slot) = std::ssize(outputs_);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Output output = outputs_[i];
    output.offset += header_bytes();
    output.name_offset += names_offset(outputs_.size());
    std::memcpy(slot + names_offset(i), &output, sizeof output);
    std::ranges::copy(names_[i], reinterpret_cast<char*>(slot + output.name_offset));
  }
}

}  // namespace stoker::detail
