#include <stoker/media.hpp>
#include <stoker/tables.hpp>

#include "cli/commands.hpp"

namespace stoker::cli {

Registry full_registry() {
  Registry registry;
#ifdef STOKER_HAS_MEDIA
  add_media(registry);
#endif
#ifdef STOKER_HAS_TABLES
  add_tables(registry);
#endif
  return registry;
}

}  // namespace stoker::cli
