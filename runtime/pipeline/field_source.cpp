#include "runtime/pipeline/field_source.hpp"

namespace stoker::detail {

OpenedSource open_field_source(const Setting& field, const SourceNames& names) {
  if (!field["source"]) field["source"].fail("is missing; it takes a path or an object");
  return open_source(field["source"], names);
}

}  // namespace stoker::detail
