#include "runtime/loader/settings.hpp"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "runtime/base/parallel.hpp"

namespace stoker::detail {
namespace {

constexpr int kMaxWorkers = 1024;
constexpr int kMaxPrefetch = 1 << 16;
/// Each worker needs a slot. Beyond this many, further CPUs help within batches instead.
constexpr int kMostAutoWorkers = 16;
constexpr double kMaxSeconds = 1e9;
constexpr double kMaxBytes = 0x1p60;

int parse_workers(const Setting& workers) {
  if (workers && !workers.is_string()) return static_cast<int>(workers.integer(0, kMaxWorkers));
  if (workers && workers.string() != "auto") workers.fail(R"(expected a number or "auto")");
  return std::min(usable_cpus(), kMostAutoWorkers);
}

Device parse_device(const Setting& device) {
  if (!device) return Device::cpu();
  const std::string name = device.string();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    int index = -1;
    const char* const end = name.data() + name.size();
    if (std::from_chars(name.data() + kPrefix.size(), end, index).ptr != end || index < 0) {
      device.fail(R"(expected a GPU's number after the colon, as in "cuda:1")");
    }
    return Device::cuda(index);
  }
  const std::size_t choice = device.choice({"cpu", "cuda", "auto"});
  const bool gpu = choice == 1 || (choice == 2 && cuda_device_count() > 0);
  return gpu ? Device::cuda() : Device::cpu();
}

std::int64_t parse_size(const Setting& size) {
  if (size.is_number()) return size.integer(1);
  static constexpr auto kUnits = std::to_array<std::pair<const char*, double>>({{"", 1},
                                                                                {"B", 1},
                                                                                {"kB", 1e3},
                                                                                {"MB", 1e6},
                                                                                {"GB", 1e9},
                                                                                {"TB", 1e12},
                                                                                {"KiB", 0x1p10},
                                                                                {"MiB", 0x1p20},
                                                                                {"GiB", 0x1p30},
                                                                                {"TiB", 0x1p40}});
  const std::string text = size.string();
  double count = 0;
  const char* unit = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  while (*unit == ' ') ++unit;
  for (const auto& [name, factor] : kUnits) {
    const double bytes = count * factor;
    if (strcasecmp(unit, name) == 0 && bytes >= 1 && bytes <= kMaxBytes) {
      return static_cast<std::int64_t>(bytes);
    }
  }
  size.fail(fmt::format(R"(expected a size such as "4GiB" or "500MB", found "{:.80}")", text));
}

}  // namespace

LoaderSettings::LoaderSettings(const Setting& loader)
    : workers(parse_workers(loader["workers"])),
      depth(std::max(4, workers + 2)),
      device(parse_device(loader["device"])) {
  loader.allow({"workers", "prefetch", "device", "timeout", "max_memory"});
  if (const Setting prefetch = loader["prefetch"]) {
    depth = static_cast<int>(prefetch.integer(1, kMaxPrefetch));
  }
  if (workers == 0) depth = 1;
  if (const Setting seconds = loader["timeout"]) {
    if (seconds.number() <= 0) seconds.fail("expected a number of seconds above 0");
    timeout.emplace(std::min(seconds.number(), kMaxSeconds));
  }
  if (const Setting size = loader["max_memory"]) max_memory = parse_size(size);
}

}  // namespace stoker::detail
