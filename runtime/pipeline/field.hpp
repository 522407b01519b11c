#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collate/collator.hpp"
#include "collate/damaged_record.hpp"
#include "runtime/formats/open_source.hpp"
#include "runtime/order/lengths.hpp"
#include "runtime/pipeline/batch_form.hpp"
#include "runtime/pipeline/catalog.hpp"
#include "runtime/pipeline/writer.hpp"

namespace stoker::detail {

/// What the fields of one pipeline share.
struct FieldContext {
  const Catalog& catalog;
  SourceNames names;
  Device device;
  const BatchForm& batch;
};

/// A damaged record of a field with `"on_error": "skip"`: its batch can be built without it.
class SkippableRecord : public DamagedRecord {
 public:
  SkippableRecord(std::int64_t record, std::int64_t id, const std::string& message)
      : DamagedRecord(record, message), id_(id) {}

  std::int64_t id() const { return id_; }

 private:
  std::int64_t id_;
};

/// One entry of "fields": a source, its transforms and a collator. Its errors name the field, the
/// file and the record.
class Field {
 public:
  /// The field's part in one batch, between measuring and filling.
  struct Draft {
    Selection selection;
    Arrangement arrangement;
    Writer::Job job;
  };

  /// `lead` is the field whose values this one looks up, if any.
  Field(std::string name, const Setting& setting, const FieldContext& context, const Field* lead);

  const std::string& name() const { return name_; }
  /// The records as they are stored.
  const Source& stored() const { return *stored_.source; }
  /// The number of records from each entry of the "path" list.
  const std::vector<std::int64_t>& parts() const { return stored_.parts; }
  /// Whether it is padded or joined along its records' first axis.
  bool is_sequence() const { return collator_->sequence_options() != nullptr; }
  /// Nothing if the records are single values or images.
  std::optional<Lengths> lengths() const;
  /// Prepares `lengths` for a reader of all of them. Not thread-safe.
  void index_lengths() const;
  /// The finished records, in scratch memory.
  Rows records(const Selection& selection, Scratch& scratch) const;

  const std::vector<std::string>& categories() const { return stored_.categories; }

  /// Finds the records, and adds the field's outputs to the layout.
  Draft measure(const Selection& selection, const Arrangement* lead, Layout& layout,
                Scratch& scratch) const;
  /// Writes the records.
  void fill(const Draft& draft, const Layout& layout, std::byte* slot, Scratch& scratch) const;
  /// Writes the other outputs, once all fields are filled.
  void finish(const Draft& draft, const Layout& layout, std::byte* slot) const {
    collator_->finish(draft.arrangement, layout, slot);
  }

  /// The records of `table` that this field's values in a batch name.
  Selection look_up(const Draft& draft, const Field& table, Scratch& scratch) const;

 private:
  std::unique_ptr<const Collator> make_collator(const Setting& collate, const Catalog& catalog,
                                                const Field* lead, Chain& chain);
  void append_decoder(const Setting& field, const Catalog& catalog, Chain& chain);
  Selection keyed(Selection selection) const;
  [[noreturn]] void rethrow(const Selection& selection) const;

  std::string name_;
  std::string place_;
  /// The name that keys the draws, its own or that of "draws_like", hashed once for all batches.
  std::int64_t name_hash_ = 0;
  OpenedSource stored_;
  /// The source that tells the records' lengths, if they have any.
  mutable SourcePtr lengths_;
  /// Makes an indexed one in its place, if that is needed and not yet done.
  mutable std::function<SourcePtr()> make_index_;
  bool skips_ = false;
  std::string mode_;
  std::unique_ptr<const Collator> collator_;
  /// Whether each record of the batch is one value, in a place of its own.
  bool single_values_ = false;
  std::optional<Writer> writer_;
};

}  // namespace stoker::detail
