#include "collate/collator.hpp"

#include "collate/arithmetic.hpp"

namespace stoker::detail {

void write_records(const Transform& transform, const Rows& rows, const Selection& selection,
                   const Arrangement& arrangement, const Layout& layout, std::byte* slot,
                   Scratch& scratch) {
  if (!arrangement.places) return;
  const Places places = arrangement.places->in(layout.find(arrangement.array, slot));
  if (arrangement.padding != nullptr) {
    const auto* arithmetic = dynamic_cast<const Arithmetic*>(&transform);
    if (arithmetic != nullptr &&
        arithmetic->apply_and_pad(rows, places, *arrangement.padding, scratch))
      return;
    arrangement.padding->surround(places, product(layout.shape(arrangement.array)));
  }
  if (rows.size() > 0) transform.apply(rows, selection, places, scratch);
}

}  // namespace stoker::detail
