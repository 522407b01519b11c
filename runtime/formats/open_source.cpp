#include "runtime/formats/open_source.hpp"

#include <array>
#include <optional>

#include "runtime/base/error.hpp"
#include "runtime/formats/open_entries.hpp"
#include "runtime/storage/preload.hpp"
#include "runtime/storage/ragged_source.hpp"
#include "runtime/storage/window_source.hpp"

namespace stoker::detail {
namespace {

/// The keys that apply to any data. The first four make records of it, in the order of `Cut`.
constexpr std::array<std::string_view, 7> kKeys = {"offsets", "lengths", "shapes", "window",
                                                   "stride",  "preload", "cache"};
constexpr std::size_t kWindow = 3;

/// A source before its shards are joined, which lets two sources be paired shard by shard.
struct Pieces {
  Shards shards;
  std::vector<std::int64_t> parts;
};

std::int64_t records_in(const Shards& shards) {
  std::int64_t records = 0;
  for (const SourcePtr& shard : shards) records += shard->size();
  return records;
}

Shards flatten(const Entries& entries) {
  Shards shards;
  for (const Shards& entry : entries) shards.insert(shards.end(), entry.begin(), entry.end());
  return shards;
}

Pieces pieces_of(const Entries& entries) {
  Pieces pieces{flatten(entries), {}};
  for (const Shards& entry : entries) pieces.parts.push_back(records_in(entry));
  return pieces;
}

void preload_entries(Entries& entries) {
  const Shards loaded = preload(flatten(entries));
  auto next = loaded.begin();
  for (Shards& entry : entries) {
    for (SourcePtr& shard : entry) shard = *next++;
  }
}

Pieces cut_windows(Entries entries, const Setting& source) {
  const std::int64_t window = source["window"].integer(1);
  const std::int64_t stride = source["stride"] ? source["stride"].integer(1) : window;
  for (Shards& entry : entries) entry = {window_source(join_shards(entry), window, stride)};
  return pieces_of(entries);
}

Pieces cut_each_file(Entries entries, Cut cut, const Shards& indexes) {
  auto index = indexes.begin();
  for (Shards& entry : entries) {
    for (SourcePtr& shard : entry) shard = ragged_source(shard, cut, *index++);
  }
  return pieces_of(entries);
}

/// A record counts towards the entry in which it begins.
Pieces cut_whole(const Entries& entries, Cut cut, const SourcePtr& index) {
  const auto records = ragged_source(join_shards(flatten(entries)), cut, index);
  Pieces pieces{{records}, {}};
  std::int64_t rows = 0;
  std::int64_t counted = 0;
  for (const Shards& entry : entries) {
    rows += records_in(entry);
    const bool last = &entry == &entries.back();
    const std::int64_t end = last ? records->size() : records->records_before(rows);
    pieces.parts.push_back(end - std::exchange(counted, end));
  }
  return pieces;
}

/// The position in `kKeys` of the key that makes records, if `source` has one.
std::optional<std::size_t> cutting_key(const Setting& source) {
  std::optional<std::size_t> found;
  for (std::size_t key = 0; key <= kWindow; ++key) {
    if (!source[kKeys[key]]) continue;
    if (found) {
      source.fail(fmt::format(R"(takes "{}" or "{}", not both)", kKeys[*found], kKeys[key]));
    }
    found = key;
  }
  if (source["stride"] && found != kWindow) source["stride"].fail(R"(needs a "window")");
  return found;
}

Pieces open_pieces(const Setting& source, const SourceNames& names) {
  if (!source.is_object()) return pieces_of(open_entries(source, names, kKeys));
  const std::optional<std::size_t> key = cutting_key(source);
  Entries entries = open_entries(source, names, kKeys);
  if (source["preload"] && source["preload"].boolean()) preload_entries(entries);
  if (!key) return pieces_of(entries);
  if (key == kWindow) return cut_windows(std::move(entries), source);

  const auto cut = static_cast<Cut>(*key);
  const Setting index = source[kKeys[*key]];
  const Shards indexes = open_pieces(index, names).shards;
  if (indexes.size() == 1) return cut_whole(entries, cut, indexes[0]);
  if (const std::size_t files = flatten(entries).size(); files != indexes.size()) {
    index.fail(fmt::format(
        "names {} files, but the values lie in {}. Give one for each of those, or one for all.",
        indexes.size(), files));
  }
  return cut_each_file(std::move(entries), cut, indexes);
}

}  // namespace

OpenedSource open_source(const Setting& setting, const SourceNames& names) {
  Pieces pieces = open_pieces(setting, names);
  return {join_shards(std::move(pieces.shards)), std::move(pieces.parts)};
}

}  // namespace stoker::detail
