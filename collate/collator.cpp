#include "collate/collator.hpp"

namespace stoker::detail {

void write_records(const Transform& transform, const Rows& rows, const Selection& selection,
                   const Arrangement& arrangement, const Layout& layout, std::byte* slot,
                   Scratch& scratch) {
  if (!arrangement.places) return;
  const Places places = arrangement.places->in(layout.find(arrangement.array, slot));
  if (arrangement.padding != nullptr) {
    arrangement.padding->surround(places, product(layout.shape(arrangement.array)));
  }
  if (rows.size() > 0) transform.apply(rows, selection, places, scratch);
}

}  // namespace stoker::detail
