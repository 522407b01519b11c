#include "runtime/pipeline/field.hpp"

#include <algorithm>
#include <array>

#include "collate/follow.hpp"
#include "runtime/base/error.hpp"
#include "runtime/pipeline/field_source.hpp"
#include "runtime/pipeline/lookup.hpp"
#include "runtime/tensor/dtype.hpp"

namespace stoker::detail {
namespace {

constexpr std::size_t kMaxTransforms = 64;
constexpr std::array<std::string_view, 6> kMediaTransforms = {
    "resize",          "center_crop",  "random_crop", "random_resized_crop",
    "horizontal_flip", "output_affine"};

[[noreturn]] void refuse_without_media(const Setting& setting) {
  setting.fail(
      "needs the media component. Link stoker::media and call stoker::add_media(options.registry), "
      "or build the stoker program with ./dev build.");
}

/// The name that a setting gives by itself or as its "mode", which is one of a map's.
template <class Map>
std::string mode_in(const Map& map, const Setting& setting, std::string_view fallback) {
  const Setting mode = setting.is_object() ? setting["mode"] : setting;
  const std::vector<std::string_view> names = names_in(map);
  return std::string(mode || fallback.empty() ? names[mode.choice(names)] : fallback);
}

std::int64_t hash_of(std::string_view name) {
  return static_cast<std::int64_t>(Key(0, Purpose::transform).with(name).bits());
}

void append_transforms(const Setting& list, const Catalog& catalog, Chain& chain) {
  const std::vector<Setting> items = list.items();
  if (items.size() > kMaxTransforms) {
    list.fail(fmt::format("{} transforms are over the limit of {}", items.size(), kMaxTransforms));
  }
  for (const Setting& item : items) {
    if (!item.is_object() || item.keys().size() != 1) {
      item.fail(R"(expected an object with one key, as in {"scale": 0.5})");
    }
    const std::string name = item.keys().front();
    if (!catalog.transforms.contains(name) && std::ranges::count(kMediaTransforms, name) > 0)
      refuse_without_media(item[name]);
    item.allow(names_in(catalog.transforms));
    catalog.transforms.at(name)(item[name], chain);
  }
}

/// Refuses unknown keys, and those that do not go together.
void check_keys(const Setting& field, bool packed, bool skips, const BatchForm& batch) {
  std::vector<std::string_view> keys(kFieldSourceKeys.begin(), kFieldSourceKeys.end());
  keys.insert(keys.end(), {"collate", "dtype", "transforms", "index", "storage", "decode",
                           "on_error", "draws_like"});
  field.allow(keys);
  const bool on_records = !field["index"] || field["index"].string() == "records";
  if (packed && !on_records)
    field["index"].fail("only a field of the batch's records can be packed");
  if (packed && field["decode"]) field["decode"].fail("a decoded field cannot be packed");
  if (skips && !on_records)
    field["on_error"].fail("only a field of the batch's records can skip one");
  if (skips && batch.packed) field["on_error"].fail("a batch that packs cannot skip records");
}

}  // namespace

Field::Field(std::string name, const Setting& setting, const FieldContext& context,
             const Field* lead)
    : name_(std::move(name)), place_(setting.place()) {
  const Setting field = setting.expanded("source");
  const std::optional<PackOptions> packing = context.batch.packing_of(name_, field["collate"]);
  skips_ = field["on_error"] && field["on_error"].choice({"throw", "skip"}) == 1;
  check_keys(field, packing.has_value(), skips_, context.batch);
  if (lead != nullptr && !is_integer(lead->writer_->type().dtype)) {
    field["index"].fail(fmt::format("the field \"{}\" holds {}, but ids are integers", lead->name_,
                                    to_string(lead->writer_->type().dtype)));
  }
  name_hash_ = hash_of(field["draws_like"] ? field["draws_like"].string() : name_);
  mode_ = packing ? "pack" : mode_in(context.catalog.collators, field["collate"], "stack");
  const Setting dtype = field["dtype"];
  const auto storage =
      Storage(field["storage"] ? field["storage"].choice({"host", "pinned", "device"}) : 0);

  at_place(place_, [&] {
    stored_ = open_field_source(field, context.names);
    Chain chain(packing ? pieces_of(stored_.source) : stored_.source,
                dtype ? std::optional(parse_dtype(dtype)) : std::nullopt);
    if (stored().type().shape.rank() > 0) lengths_ = stored_.source;
    if (field["decode"]) append_decoder(field, context.catalog, chain);
    const DType decoded = chain.type().dtype;
    append_transforms(field["transforms"], context.catalog, chain);
    // A decoder's type takes the place of the stored one.
    if (dtype || !field["decode"] || chain.type().dtype != decoded) chain.convert();
    collator_ = packing ? make_pack(name_, chain.type().dtype, *packing)
                        : make_collator(field["collate"], context.catalog, lead, chain);
    const bool gpu_may_write = context.device.is_cuda() && !collator_->reads_values();
    writer_.emplace(name_, std::move(chain).finish(collator_->places_parts()), stored(), storage,
                    gpu_may_write ? std::optional(context.device) : std::nullopt);
  });
}

void Field::append_decoder(const Setting& field, const Catalog& catalog, Chain& chain) {
  const Setting decode = field["decode"];
  if (catalog.decoders.empty()) refuse_without_media(decode);
  const std::string mode = mode_in(catalog.decoders, decode, "");
  if (chain.type().dtype != DType::uint8 || chain.type().shape.rank() != 1) {
    decode.fail(fmt::format("needs records of bytes, such as files, but these are {}",
                            to_string(chain.type())));
  }
  catalog.decoders.at(mode)(decode, chain);

  lengths_ = nullptr;
  const auto maker = catalog.decoded_lengths.find(mode);
  if (maker == catalog.decoded_lengths.end()) return;
  lengths_ = maker->second(field, stored_.source, catalog.formats, false);
  make_index_ = [make = maker->second, field, bytes = stored_.source, formats = catalog.formats] {
    return make(field, bytes, formats, true);
  };
}

std::unique_ptr<const Collator> Field::make_collator(const Setting& collate, const Catalog& catalog,
                                                     const Field* lead, Chain& chain) {
  if (lead == nullptr || lead->single_values_) {
    single_values_ = chain.type().shape.rank() == 0;
    return catalog.collators.at(mode_)(collate, name_, chain);
  }
  const Setting object = collate.expanded("mode");
  object.allow({"mode", "fill"});
  if (object["mode"] && mode_ != lead->mode_) {
    collate.fail(
        fmt::format(R"(this field is laid out as "{}" is, by "{}")", lead->name_, lead->mode_));
  }
  mode_ = lead->mode_;
  const Scalar fill = object["fill"] ? object["fill"].scalar() : 0;
  return make_follower(name_, chain.type(), fill, lead->name_, lead->writer_->type().dtype);
}

std::optional<Lengths> Field::lengths() const {
  if (!lengths_ || mode_ == "pad2d" || mode_ == "padimage") return std::nullopt;
  Lengths lengths{lengths_, place_};
  if (const CollateOptions* options = collator_->sequence_options()) {
    lengths.max_length = options->max_length.value_or(lengths.max_length);
    lengths.multiple = options->multiple;
    lengths.fixed = options->length;
  }
  return lengths;
}

void Field::index_lengths() const {
  if (make_index_) lengths_ = at_place(place_, std::exchange(make_index_, nullptr));
}

Selection Field::keyed(Selection selection) const {
  selection.key = selection.key.with(name_hash_);
  return selection;
}

Rows Field::records(const Selection& selection, Scratch& scratch) const try {
  return writer_->on_host(keyed(selection), scratch);
} catch (...) {
  rethrow(selection);
}

Field::Draft Field::measure(const Selection& selection, const Arrangement* lead, Layout& layout,
                            Scratch& scratch) const try {
  const Selection own = keyed(selection);
  const Rows rows = writer_->find(own, scratch);
  const Arrangement arrangement =
      collator_->measure({writer_->measure(rows, own, scratch), own, lead}, layout, scratch);
  return {own, arrangement, writer_->plan(rows, arrangement, layout, scratch)};
} catch (...) {
  rethrow(selection);
}

void Field::fill(const Draft& draft, const Layout& layout, std::byte* slot, Scratch& scratch) const
    try {
  writer_->write(draft.job, draft.selection, layout, slot, scratch);
} catch (...) {
  rethrow(draft.selection);
}

Selection Field::look_up(const Draft& draft, const Field& table, Scratch& scratch) const try {
  if (!draft.arrangement.places)
    fail("a field with a collator of the trainer's own cannot give ids");
  Selection selection = draft.selection;
  selection.ids = ids_in(writer_->on_host(draft.selection, scratch), *draft.arrangement.places,
                         table.stored(), scratch);
  if (single_values_ || draft.selection.ids.empty()) return selection;
  return {selection.ids, draft.selection.key_of(0)};
} catch (...) {
  rethrow(draft.selection);
}

void Field::rethrow(const Selection& selection) const {
  try {
    throw;
  } catch (const RecordError& error) {
    const std::int64_t id = selection.ids[error.record()];
    const std::string place = fmt::format("{}: {}", place_, stored().locate(id));
    if (skips_ && dynamic_cast<const DamagedRecord*>(&error) != nullptr)
      throw SkippableRecord(error.record(), id, fmt::format("{}: {}", place, error.what()));
    rethrow_at(place);
  } catch (...) {
    rethrow_at(fmt::format("{}: {}", place_, stored().name()));
  }
}

}  // namespace stoker::detail
