#include "cli/commands.hpp"

namespace stoker::cli {

std::string_view schema() {
  // The build quotes pipeline.schema.json as a string literal.
  return
#include "pipeline.schema.inc"
      ;
}

}  // namespace stoker::cli
