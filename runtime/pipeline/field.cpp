#include "runtime/pipeline/field.hpp"

#include "runtime/base/error.hpp"
#include "runtime/tensor/dtype.hpp"

namespace stoker::detail {
namespace {

constexpr std::size_t kMaxTransforms = 64;

void append_transforms(const Setting& list, const Catalog& catalog, Chain& chain) {
  const std::vector<Setting> items = list.items();
  if (items.size() > kMaxTransforms) {
    list.fail(fmt::format("{} transforms are over the limit of {}", items.size(), kMaxTransforms));
  }
  for (const Setting& item : items) {
    if (!item.is_object() || item.keys().size() != 1) {
      item.fail(R"(expected an object with one key, as in {"scale": 0.5})");
    }
    item.allow(names_in(catalog.transforms));
    const std::string name = item.keys().front();
    catalog.transforms.at(name)(item[name], chain);
  }
}

const CollatorMaker& collator_maker(const Setting& collate, const Catalog& catalog) {
  const Setting mode = collate.is_object() ? collate["mode"] : collate;
  const std::vector<std::string_view> names = names_in(catalog.collators);
  return catalog.collators.at(std::string(mode ? names[mode.choice(names)] : "stack"));
}

}  // namespace

Field::Field(std::string name, const Setting& setting, const Catalog& catalog,
             const SourceNames& names)
    : name_(std::move(name)),
      place_(setting.place()),
      name_hash_(static_cast<std::int64_t>(Key(0, Purpose::transform).with(name_).bits())) {
  const Setting field = setting.expanded("source");
  field.allow({"source", "collate", "dtype", "transforms"});
  if (!field["source"]) field["source"].fail("is missing; it takes a path or an object");
  const Setting dtype = field["dtype"];
  at_place(place_, [&] {
    stored_ = open_source(field["source"], names);
    Chain chain(stored_.source, dtype ? std::optional(parse_dtype(dtype)) : std::nullopt);
    append_transforms(field["transforms"], catalog, chain);
    chain.convert();
    collator_ = collator_maker(field["collate"], catalog)(field["collate"], name_, chain);
    ends_ = std::move(chain).finish(collator_->places_parts());
  });
}

Field::Draft Field::measure(const Selection& selection, Layout& layout, Scratch& scratch) const
    try {
  Draft draft{.selection = selection, .rows = {}, .arrangement = {}};
  draft.selection.key = selection.key.with(name_hash_);
  const RecordType type = ends_.last->type();
  Rows results;
  if (selection.ids.empty()) {
    results = no_rows(type, scratch);
  } else {
    draft.rows = ends_.source->read(draft.selection, scratch);
    results = {type.dtype, ends_.last->measure(draft.rows, draft.selection, scratch),
               draft.rows.data};
  }
  draft.arrangement = collator_->measure(results, draft.selection, layout, scratch);
  return draft;
} catch (...) {
  rethrow(selection);
}

void Field::fill(const Draft& draft, const Layout& layout, std::byte* slot, Scratch& scratch) const
    try {
  const std::optional<Places> places = collator_->place(draft.arrangement, layout, slot, scratch);
  if (places && draft.rows.size() > 0)
    ends_.last->apply(draft.rows, draft.selection, *places, scratch);
} catch (...) {
  rethrow(draft.selection);
}

void Field::rethrow(const Selection& selection) const {
  try {
    throw;
  } catch (const RecordError& error) {
    rethrow_at(fmt::format("{}: {}", place_, stored().locate(selection.ids[error.record()])));
  } catch (...) {
    rethrow_at(fmt::format("{}: {}", place_, stored().name()));
  }
}

}  // namespace stoker::detail
