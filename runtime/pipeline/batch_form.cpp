#include "runtime/pipeline/batch_form.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <vector>

namespace stoker::detail {
namespace {

constexpr std::int64_t kMaxSize = std::int64_t{1} << 40;
constexpr std::int64_t kMaxWindow = std::int64_t{1} << 26;
constexpr std::int64_t kMaxRowLength = std::int64_t{1} << 24;
/// What `cu_seqlens` can count.
constexpr std::int64_t kMaxPackedTokens = std::numeric_limits<std::int32_t>::max();

/// Refuses a name that no field has, and suggests one.
std::string field_named(const Setting& name, const Setting& fields) {
  const std::vector<std::string> names = fields.keys();
  return names[name.choice(std::vector<std::string_view>(names.begin(), names.end()))];
}

}  // namespace

BatchForm::BatchForm(const Setting& batch, const Setting& fields) : setting(batch) {
  if (!batch) batch.fail(R"(is missing; it takes an object such as {"size": 256})");
  batch.allow({"size", "last", "tokens", "by", "max_size", "window", "pack", "length", "rows",
               "long", "eos"});
  const auto take_only = [&](std::string_view form, std::initializer_list<std::string_view> keys) {
    for (const std::string& key : batch.keys()) {
      if (key != form && std::ranges::find(keys, key) == keys.end()) {
        batch[key].fail(
            fmt::format(R"(does not go with "{}". A batch has "size", "tokens" or "pack".)", form));
      }
    }
  };
  if (batch["pack"]) {
    take_only("pack", {"length", "rows", "long", "window", "eos", "last"});
    packed = field_named(batch["pack"], fields);
    const Setting long_records = batch["long"];
    cutting = {batch["length"].integer(1, kMaxRowLength),
               LongRecords(long_records ? long_records.choice({"split", "truncate", "error"}) : 0),
               static_cast<bool>(batch["eos"])};
    size = batch["rows"].integer(1, kMaxPackedTokens / cutting->row_length);
    for (const std::string& name : fields.keys()) {
      const Setting mask = fields[name].expanded("source")["collate"].expanded("mode")["loss_mask"];
      if (mask) loss_masks.insert(field_named(mask, fields));
    }
  } else if (batch["tokens"]) {
    take_only("tokens", {"by", "max_size", "window", "last"});
    budget = batch["tokens"].integer(1, kMaxSize);
    size = batch["max_size"] ? batch["max_size"].integer(1) : kMaxSize;
    if (batch["by"].items().empty()) batch["by"].fail("takes the fields that the budget holds for");
  } else {
    take_only("size", {"last", "by"});
    size = batch["size"].integer(1, kMaxSize);
  }
  for (const Setting& name : batch["by"].items()) field_named(name, fields);
  drop_last = batch["last"] && batch["last"].choice({"keep", "drop"}) == 1;
  if (batch["window"]) window = batch["window"].integer(1, kMaxWindow);
}

std::optional<PackOptions> BatchForm::packing_of(const std::string& field,
                                                 const Setting& collate) const {
  const Setting object = collate.expanded("mode");
  const bool has_to = field == packed || loss_masks.contains(field);
  const bool asks = object["mode"].is_string() && object["mode"].string() == "pack";
  if (!packed || !(has_to || asks)) return std::nullopt;
  if (object["mode"] && !asks) collate.fail(R"(the batch packs this field, so its mode is "pack")");

  object.allow({"mode", "fill", "loss_mask"});
  PackOptions options{.row_length = cutting->row_length, .labels = !loss_masks.contains(field)};
  if (object["fill"]) options.fill = object["fill"].scalar();
  if (object["loss_mask"]) options.loss_mask = object["loss_mask"].string();
  if (field != packed) {
    options.shares_with = packed;
  } else if (setting["eos"]) {
    options.end_token = setting["eos"].scalar();
  }
  return options;
}

}  // namespace stoker::detail
