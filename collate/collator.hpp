#pragma once

#include <cstddef>
#include <optional>

#include "collate/places.hpp"
#include "runtime/storage/rows.hpp"
#include "runtime/storage/scratch.hpp"
#include "runtime/storage/selection.hpp"
#include "runtime/transfer/layout.hpp"

namespace stoker::detail {

/// What a collator decided for one batch.
struct Arrangement {
  /// How much of each record the batch has room for.
  Shapes kept;
  /// The first of the field's arrays in the layout; the others follow it.
  int array;
  /// The collator's own notes, in scratch memory.
  const void* notes = nullptr;
};

/// Chooses where a field's records go in a batch, and writes all that is not a record. Immutable.
class Collator {
 public:
  virtual ~Collator() = default;

  /// Adds the field's arrays to the layout. `rows` has the final dtype and shapes; it has the final
  /// values only if the collator settled the field's chain.
  virtual Arrangement measure(const Rows& rows, const Selection& selection, Layout& layout,
                              Scratch& scratch) const = 0;

  /// Writes padding, lengths and the like. Returns the places for the records, unless it has
  /// written those too.
  virtual std::optional<Places> place(const Arrangement& arrangement, const Layout& layout,
                                      std::byte* slot, Scratch& scratch) const = 0;

  /// Whether places may cut records or lie in a grid.
  virtual bool places_parts() const { return false; }
};

}  // namespace stoker::detail
