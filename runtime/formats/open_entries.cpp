#include "runtime/formats/open_entries.hpp"

#include <algorithm>
#include <cctype>

#include "runtime/base/error.hpp"
#include "runtime/config/suggestion.hpp"
#include "runtime/formats/find_files.hpp"
#include "runtime/storage/array_source.hpp"

namespace stoker::detail {
namespace {

namespace fs = std::filesystem;
using Keys = std::vector<std::string_view>;

template <class Map>
Keys keys_of(const Map& map) {
  Keys keys;
  for (const auto& item : map) keys.emplace_back(item.first);
  return keys;
}

Keys merged(Keys keys, std::span<const std::string_view> more) {
  for (const std::string_view key : more) {
    if (std::ranges::find(keys, key) == keys.end()) keys.push_back(key);
  }
  return keys;
}

const Format& format_by_suffix(const fs::path& file, const Formats& formats, const Setting& path) {
  std::string suffix = file.extension();
  std::ranges::transform(suffix, suffix.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto found = formats.find(suffix.erase(0, 1));
  if (found == formats.end()) {
    path.fail(fmt::format("the name of {} ends in no known format. Set \"format\" to one of {}.",
                          file.native(), quoted(keys_of(formats))));
  }
  return found->second;
}

SourcePtr open_memory(const Setting& memory, const std::map<std::string, Tensor>& tensors) {
  const std::string name = memory.string();
  const auto found = tensors.find(name);
  if (found == tensors.end()) {
    memory.fail(fmt::format("no tensor \"{:.80}\" was handed over. {}", name,
                            suggest(name, keys_of(tensors))));
  }
  return array_source(found->second, fmt::format("tensor \"{}\"", name));
}

/// `format`, if there is one, overrides the files' suffixes.
Entries open_paths(const Setting& paths, const Setting& source, const Format* format,
                   const Formats& formats, const Keys& keys) {
  if (!paths) paths.fail(R"(is missing. A source takes a "path", or else "memory".)");
  Entries entries;
  for (const Setting& path : paths.items()) {
    Shards& shards = entries.emplace_back();
    for (const fs::path& file : find_files(path)) {
      const Format& chosen = format != nullptr ? *format : format_by_suffix(file, formats, path);
      source.allow(merged(keys, chosen.keys));
      shards.push_back(chosen.open(file, source));
    }
  }
  if (entries.empty()) paths.fail("the list of paths is empty");
  return entries;
}

}  // namespace

Entries open_entries(const Setting& setting, const SourceNames& names,
                     std::span<const std::string_view> other_keys) {
  if (!setting.is_object()) {
    if (!setting) setting.fail("is missing; it takes a path or an object");
    const Setting missing = Config::parse("{}").root()["source"];
    return open_paths(setting, missing, nullptr, names.formats, {});
  }

  // A misspelt key is the likelier cause of whatever else is wrong, so it is looked for first.
  const Keys keys = merged({"path", "format", "memory"}, other_keys);
  Keys any_keys = keys;
  for (const auto& [name, format] : names.formats) any_keys = merged(any_keys, format.keys);
  setting.allow(any_keys);

  if (const Setting memory = setting["memory"]) {
    if (setting["path"]) memory.fail(R"(a source takes "path" or "memory", not both)");
    setting.allow(merged({"memory"}, other_keys));
    return {{open_memory(memory, names.tensors)}};
  }
  const Format* format = nullptr;
  if (const Setting name = setting["format"]) {
    const Keys known = keys_of(names.formats);
    format = &names.formats.at(std::string(known[name.choice(known)]));
    if (!format->needs_path && !setting["path"]) {
      setting.allow(merged(keys, format->keys));
      return {{format->open({}, setting)}};
    }
  }
  return open_paths(setting["path"], setting, format, names.formats, keys);
}

}  // namespace stoker::detail
