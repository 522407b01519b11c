#include "runtime/pipeline/pipeline.hpp"

#include <array>

#include "runtime/base/error.hpp"
#include "runtime/pipeline/make_order.hpp"
#include "runtime/pipeline/make_sampler.hpp"

namespace stoker::detail {
namespace {

constexpr std::int64_t kMaxBatchSize = std::int64_t{1} << 40;
/// Without "neighbors", a batch has only the first of each.
constexpr std::array<std::string_view, 3> kLists = {"records", "nodes", "edges"};
constexpr std::array<std::string_view, 9> kOutputs = {"index", "nodes",        "nodes.counts",
                                                      "edges", "edges.counts", "edge_index",
                                                      "seeds", "pairs",        "pairs.labels"};

}  // namespace

Pipeline::Pipeline(const Setting& root, const Options& options, Device device)
    : seed_(parse_seed(root["seed"])) {
  const Setting batch = root["batch"];
  if (!batch) batch.fail(R"(is missing; it takes an object such as {"size": 256})");
  batch.allow({"size", "last"});
  const std::int64_t size = batch["size"].integer(1, kMaxBatchSize);
  drops_last_ = batch["last"] && batch["last"].choice({"keep", "drop"}) == 1;

  const Catalog& catalog = Catalog::of(options.registry);
  const SourceNames names{catalog.formats, options.tensors};
  const Setting neighbors = root["neighbors"];
  fields_.emplace(root["fields"], std::span(kLists).first(neighbors ? kLists.size() : 1),
                  std::span(kOutputs).first(neighbors ? kOutputs.size() : 1),
                  FieldContext{catalog, names, device});
  if (neighbors) sampler_ = make_sampler(neighbors, seed_, *fields_, names, options.graphs);
  const std::optional<std::int64_t> count = sampler_ ? sampler_->records() : fields_->count(0);
  if (!count) root["fields"].fail(R"(needs a field, as in {"label": "labels.npy"})");
  const std::int64_t records = *count;
  if (records == 0)
    fail<DataError>("{}: there are no records, so an epoch has no steps",
                    (neighbors ? neighbors : root["fields"]).place());
  batcher_ = fixed_size_batcher(make_order(root["order"], records, seed_, names), size);
}

std::uint64_t Pipeline::seed_of(const Run& run) const {
  return Key(seed_, Purpose::batch).with(run.epoch).with(run.begin).bits();
}

Pipeline::Draft Pipeline::measure(const Run& run, Scratch& scratch) const {
  Selection selection = batcher_->select(run, scratch);
  selection.key = Key(seed_, Purpose::transform).with(run.epoch);
  Layout layout(scratch);
  layout.add_copy("index", selection.ids.data(), selection.size());
  std::array<Selection, kLists.size()> lists{selection};
  std::optional<Sampler::Draft> sample;
  if (sampler_) {
    sample = sampler_->measure(run, selection, layout, scratch);
    lists = {selection, sample->nodes, sample->edges};
  }
  const std::span<const Field::Draft> drafts = fields_->measure(lists, layout, scratch);
  layout.seal();
  return {std::move(layout), drafts, sample};
}

void Pipeline::fill(const Draft& draft, std::byte* slot, Scratch& scratch) const {
  draft.layout.begin_slot(slot);
  if (draft.sample) Sampler::fill(*draft.sample, draft.layout, slot);
  fields_->fill(draft.fields, draft.layout, slot, scratch);
}

}  // namespace stoker::detail
