#include <stoker/media.hpp>

#include "runtime/pipeline/catalog.hpp"

namespace stoker {

void add_media(Registry& registry) {
  [[maybe_unused]] detail::Catalog& catalog = detail::Catalog::edit(registry);
}

}  // namespace stoker
