#include <fmt/core.h>

#include <stoker/device.hpp>

namespace stoker {

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index());
}

}  // namespace stoker
