#include "runtime/base/error.hpp"

#include <new>

namespace stoker::detail {

void rethrow_at(std::string_view place) {
  try {
    throw;
  } catch (Error& error) {
    // Configuration errors come with their own, more exact place.
    if (!std::string_view(error.what()).starts_with(place)) {
      error = Error(fmt::format("{}: {}", place, error.what()));
    }
    throw;
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", place);
  } catch (const std::exception& error) {
    fail<DataError>("{}: {}", place, error.what());
  }
}

}  // namespace stoker::detail
