#include "runtime/base/error.hpp"

#include <new>

namespace stoker::detail {

void rethrow_at(std::string_view place) {
  try {
    throw;
  } catch (Error& error) {
    // Configuration errors come with their own, more exact place.
    const std::string_view message = error.what();
    if (!message.starts_with(place) || message.find_first_of(":.[", place.size()) != place.size()) {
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
