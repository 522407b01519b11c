#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace stoker {

class Setting;

/// How far a run has come. It is the same on every rank, and any number of ranks can go on from it.
class State {
 public:
  /// These throw a `ConfigError` for anything but a state.
  static State parse(std::string_view json);
  static State load(const std::filesystem::path& file);

  std::string json() const;
  /// Replaces the file in one step, so that a crash leaves the old state or the new one.
  void save(const std::filesystem::path& file) const;

  std::int64_t epoch() const { return epoch_; }
  /// What all ranks have consumed of the epoch: records, or rows when packing, or batches under a
  /// token budget.
  std::int64_t position() const { return position_; }

  bool operator==(const State&) const = default;

 private:
  friend class Loader;

  /// Where a window of the epoch begins, with a hash that ties it to epoch and fingerprint.
  struct Hint {
    bool operator==(const Hint&) const = default;

    std::int64_t window;
    std::int64_t position;
    std::string check;
  };

  State() = default;
  explicit State(const Setting& root);
  std::string check_of(std::int64_t window, std::int64_t position) const;

  std::int64_t epoch_ = 0;
  std::int64_t position_ = 0;
  std::int64_t accumulated_ = 0;
  std::map<std::string, std::string> fingerprint_;
  std::optional<Hint> hint_;
};

}  // namespace stoker
