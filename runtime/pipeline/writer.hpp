#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "collate/chain.hpp"
#include "collate/collator.hpp"
#include "collate/device_writer.hpp"
#include "runtime/storage/resident_source.hpp"

namespace stoker::detail {

/// How a field's records get from their source into their places, by one of three ways:
///
/// - the host writes them into the slot, through the last transform;
/// - the host copies them into the slot as stored, and the GPU widens them after the copy;
/// - the GPU gathers them from pinned or device memory.
class Writer {
 public:
  /// The part of one batch's work that falls to the host.
  struct Job {
    Rows rows;
    Arrangement target;
    /// The array of the last transform's side output.
    std::optional<int> side{};
  };

  /// `stored` is the source before any transform. `gpu` is absent if the host has to do it all.
  Writer(const std::string& field, Chain::Ends ends, const Source& stored, Storage storage,
         std::optional<Device> gpu);

  /// The type of the records in their places.
  const RecordType& type() const { return type_; }

  /// Finds the records, as `plan` needs them.
  Rows find(const Selection& selection, Scratch& scratch) const;
  /// The rows that `find` found, with the dtype and shapes that they will have in their places.
  Rows measure(const Rows& rows, const Selection& selection, Scratch& scratch) const;
  /// Adds the GPU's work, if any, to the layout.
  Job plan(const Rows& rows, const Arrangement& arrangement, Layout& layout,
           Scratch& scratch) const;
  void write(const Job& job, const Selection& selection, const Layout& layout, std::byte* slot,
             Scratch& scratch) const;

  /// The finished records in scratch memory, whichever way the batch gets them.
  Rows on_host(const Selection& selection, Scratch& scratch) const;

 private:
  Chain::Ends ends_;
  RecordType type_;
  std::optional<SideOutput> side_;
  std::string side_name_;
  std::optional<DeviceWriter> on_gpu_;
  /// If the GPU gathers.
  SourcePtr resident_;
  bool over_link_ = false;
  /// If the GPU only widens.
  std::optional<Arithmetic> plain_copy_;
};

}  // namespace stoker::detail
