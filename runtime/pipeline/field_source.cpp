#include "runtime/pipeline/field_source.hpp"

#include <limits>

namespace stoker::detail {
namespace {

Missing parse_missing(const Setting& missing) {
  if (missing.is_list()) {
    if (!missing.items().empty()) missing.fail("expected a number, a string or []");
    return {};
  }
  if (!missing.is_string()) return {.number = missing.scalar()};
  // JSON has no NaN.
  if (missing.string() == "nan") return {std::numeric_limits<double>::quiet_NaN(), "nan"};
  return {.text = missing.string()};
}

}  // namespace

OpenedSource open_field_source(const Setting& field, const SourceNames& names) {
  const Setting source = field["source"];
  if (!source) source.fail("is missing; it takes a path or an object");
  SourceNames with_request = names;
  if (field["missing"]) with_request.request.missing = parse_missing(field["missing"]);
  const Setting mode = field["collate"].expanded("mode")["mode"];
  with_request.request.sequences =
      mode.is_string() &&
      (mode.string() == "pad" || mode.string() == "concat" || mode.string() == "pack");
  if (!field["categories"]) return open_source(source, with_request);
  if (source.is_object() && source["categories"]) {
    field["categories"].fail("the source has \"categories\" already");
  }
  return open_classes(source, field["categories"], with_request);
}

}  // namespace stoker::detail
