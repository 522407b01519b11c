#pragma once

#include <memory>
#include <string>

#include "collate/collator.hpp"
#include "collate/transform.hpp"
#include "runtime/formats/open_source.hpp"
#include "runtime/pipeline/catalog.hpp"

namespace stoker::detail {

/// One entry of "fields": a source, its transforms and a collator. Its errors name the field, the
/// file and the record.
class Field {
 public:
  /// The field's part in one batch, between measuring and filling.
  struct Draft {
    Selection selection;
    Rows rows;
    Arrangement arrangement;
  };

  Field(std::string name, const Setting& setting, const Catalog& catalog, const SourceNames& names);

  const std::string& name() const { return name_; }
  /// The records as they are stored.
  const Source& stored() const { return *stored_.source; }

  /// Finds the records, and adds the field's outputs to the layout.
  Draft measure(const Selection& selection, Layout& layout, Scratch& scratch) const;
  void fill(const Draft& draft, const Layout& layout, std::byte* slot, Scratch& scratch) const;

 private:
  [[noreturn]] void rethrow(const Selection& selection) const;

  std::string name_;
  std::string place_;
  /// The name, hashed once for the keys of all batches.
  std::int64_t name_hash_;
  OpenedSource stored_;
  Chain::Ends ends_;
  std::unique_ptr<const Collator> collator_;
};

}  // namespace stoker::detail
