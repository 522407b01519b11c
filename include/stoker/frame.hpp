#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <stoker/features.hpp>

namespace stoker {

/// Rows that are selected and moved lazily: nothing is read until `data` is called. Copies share
/// what has been gathered, and any number of threads may use the const members.
class Column {
 public:
  // NOLINTBEGIN(google-explicit-constructor): either stands wherever a column does.
  Column(const Tensor& rows);
  Column(const FeatureStorage& storage);
  // NOLINTEND(google-explicit-constructor)

  /// [rows, row...]
  Shape shape() const;
  std::int64_t size() const { return shape()[0]; }
  DType dtype() const;
  /// Where `data` delivers.
  Device device() const;

  /// The rows that `indices` name, for the same device. The indices have one axis, lie on any
  /// device, and must not change afterwards. `data` checks their range.
  Column subcolumn(const Tensor& indices) const;
  Column to(Device device) const;

  /// The rows. The first call gathers them, in one pass however deep the selection; later calls,
  /// and columns derived from then on, use that result. `stream` is as for a fetch, and must be
  /// null if more than one GPU takes part.
  Tensor data(Stream stream = nullptr) const;

  /// These act on the storage that the rows come from.
  void pin(Device gpu = Device::cuda());
  void unpin();
  bool is_pinned() const;

 private:
  struct Plan;
  struct State;

  explicit Column(Plan plan);
  Plan plan_for(Device device) const;

  std::shared_ptr<State> state_;
};

/// Named columns of one length.
class Frame {
 public:
  using Columns = std::map<std::string, Column, std::less<>>;

  Frame() = default;
  Frame(std::initializer_list<Columns::value_type> columns);

  /// The number of rows; 0 without columns.
  std::int64_t size() const { return columns_.empty() ? 0 : columns_.begin()->second.size(); }
  const Columns& columns() const { return columns_; }
  /// Throws if there is no such column.
  const Column& operator[](std::string_view name) const;

  /// Adds or replaces a column. Throws if the others have another length.
  void set(const std::string& name, Column column);

  /// These apply to each column, as lazily.
  Frame subframe(const Tensor& indices) const;
  Frame to(Device device) const;

  /// Pins every column or, if that fails, none.
  void pin(Device gpu = Device::cuda());
  void unpin();

 private:
  Columns columns_;
};

}  // namespace stoker
