#include "runtime/pipeline/pipeline.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/pipeline/make_order.hpp"

namespace stoker::detail {
namespace {

constexpr std::size_t kMaxFields = 4096;
constexpr std::int64_t kMaxBatchSize = std::int64_t{1} << 40;

/// A field's outputs are its name, and names that continue it after a dot.
void check_name(const std::string& name, const Setting& fields) {
  if (name.empty() || name.find('\0') != std::string::npos) fields.fail("a field needs a name");
  if (name == "index") fields[name].fail("each batch has an output of this name. Choose another.");
  for (auto dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (fields[name.substr(0, dot)]) {
      fields[name].fail(fmt::format("names like this one are kept for the outputs of \"{}\"",
                                    name.substr(0, dot)));
    }
  }
}

std::vector<Field> make_fields(const Setting& setting, const Catalog& catalog,
                               const SourceNames& names) {
  const std::vector<std::string> keys = setting.keys();
  if (keys.empty() || keys.size() > kMaxFields) {
    setting.fail(
        fmt::format(R"(needs from 1 to {} fields, as in {{"label": "labels.npy"}})", kMaxFields));
  }
  std::vector<Field> fields;
  for (const std::string& name : keys) {
    check_name(name, setting);
    fields.emplace_back(name, setting[name], catalog, names);
  }
  return fields;
}

std::int64_t count_records(const std::vector<Field>& fields, const Setting& setting) {
  const std::int64_t records = fields.front().stored().size();
  if (std::ranges::any_of(fields,
                          [&](const Field& field) { return field.stored().size() != records; })) {
    std::string sizes;
    for (const Field& field : fields) {
      sizes += fmt::format("{}{} has {} ({})", sizes.empty() ? "" : ", ", field.name(),
                           field.stored().size(), field.stored().name());
    }
    fail<DataError>("{}: the fields differ in their number of records: {}", setting.place(), sizes);
  }
  if (records == 0) {
    fail<DataError>("{}: {} has no records, so an epoch has no steps", setting.place(),
                    fields.front().stored().name());
  }
  return records;
}

}  // namespace

Pipeline::Pipeline(const Setting& root, const Options& options) : seed_(parse_seed(root["seed"])) {
  const Setting batch = root["batch"];
  if (!batch) batch.fail(R"(is missing; it takes an object such as {"size": 256})");
  batch.allow({"size", "last"});
  const std::int64_t size = batch["size"].integer(1, kMaxBatchSize);
  drops_last_ = batch["last"] && batch["last"].choice({"keep", "drop"}) == 1;

  const Catalog& catalog = Catalog::of(options.registry);
  const SourceNames names{catalog.formats, options.tensors};
  fields_ = make_fields(root["fields"], catalog, names);
  const std::int64_t records = count_records(fields_, root["fields"]);
  batcher_ = fixed_size_batcher(make_order(root["order"], records, seed_, names), size);
}

std::uint64_t Pipeline::seed_of(const Run& run) const {
  return Key(seed_, Purpose::batch).with(run.epoch).with(run.begin).bits();
}

Pipeline::Draft Pipeline::measure(const Run& run, Scratch& scratch) const {
  Selection selection = batcher_->select(run, scratch);
  selection.key = Key(seed_, Purpose::transform).with(run.epoch);
  Layout layout(scratch);
  layout.add("index", DType::int64, {selection.size()});
  const auto drafts = scratch.take<Field::Draft>(std::ssize(fields_));
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    std::construct_at(&drafts[i], fields_[i].measure(selection, layout, scratch));
  }
  return {std::move(layout), selection, drafts};
}

void Pipeline::fill(const Draft& draft, std::byte* slot, Scratch& scratch) const {
  draft.layout.write_header(slot);
  std::ranges::copy(draft.selection.ids, draft.layout.find<std::int64_t>(0, slot));
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    fields_[i].fill(draft.fields[i], draft.layout, slot, scratch);
  }
}

}  // namespace stoker::detail
