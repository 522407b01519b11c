#include "runtime/formats/format.hpp"

#include "runtime/formats/npy.hpp"

namespace stoker::detail {

Formats builtin_formats() {
  return {{"npy", {open_npy, {"column"}}}, {"npz", {open_npz, {"column"}}}};
}

}  // namespace stoker::detail
