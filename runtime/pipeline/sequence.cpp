#include "runtime/pipeline/sequence.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/base/error.hpp"
#include "runtime/order/windowed.hpp"
#include "runtime/pipeline/make_population.hpp"

namespace stoker::detail {
namespace {

/// In the order of the values of "mode".
enum class Mode { shuffle, sequential, weighted, mix };

constexpr std::int64_t kMaxDraws = std::int64_t{1} << 48;

}  // namespace

Sequence::Sequence(const Setting& order, const BatchForm& form, std::int64_t records,
                   std::uint64_t seed, const Fields& fields, const SourceNames& names)
    : records_(records), seed_(seed) {
  note("seed", static_cast<std::int64_t>(seed));
  note("records", records);
  if (form.packed) planned_.push_back(fields.lengths(*form.packed, form.setting["pack"]));
  if (form.budget) {
    for (const Setting& name : form.setting["by"].items())
      planned_.push_back(fields.lengths(name.string(), name));
  }
  std::unique_ptr<Order> picks = make_order(order.expanded("mode"), form, fields, names);

  if (planned_.empty()) {
    note("batch", "size");
    batcher_ = fixed_size_batcher(std::move(picks), form.size);
    return;
  }
  WindowOptions options{form.window, std::nullopt, std::nullopt};
  if (!sequential_) options.key = Key(seed, Purpose::window);
  std::unique_ptr<Planner> planner;
  if (form.cutting) {
    options.rows = form.size;
    planner = packing_planner(planned_.front(), *form.cutting);
    const auto [length, long_records, ends_records] = *form.cutting;
    note("batch", "pack", form.window, length, static_cast<int>(long_records),
         ends_records ? 1 : 0);
  } else {
    planner = budget_planner(planned_, *form.budget, form.size);
    note("batch", "tokens", form.window, *form.budget, std::min(form.size, *form.budget));
  }
  batcher_ = windowed_batcher(std::move(picks), std::move(planner), options);
}

Fingerprint Sequence::fingerprint() const {
  Fingerprint hashes = hashes_;
  for (const Lengths& field : planned_) {
    Key& key = hash_in(hashes, "lengths");
    key = field.fingerprint(key);
  }
  return hashes;
}

Population Sequence::finish(Population population, const Setting& filter, const Fields& fields) {
  apply_filter(filter, fields, population);
  Key& key = hash_in(hashes_, "selection");
  key = population.fingerprint(key);
  return population;
}

std::unique_ptr<Order> Sequence::make_order(const Setting& order, const BatchForm& form,
                                            const Fields& fields, const SourceNames& names) {
  order.allow({"mode", "subset", "filter", "weights", "draws"});
  const auto mode =
      Mode(order["mode"] ? order["mode"].choice({"shuffle", "sequential", "weighted", "mix"}) : 0);
  const Setting weights = order["weights"];
  for (const Setting& key : {weights, order["draws"]}) {
    if (key && mode < Mode::weighted) key.fail(R"(needs the mode "weighted" or "mix")");
  }
  if (!weights && mode >= Mode::weighted) weights.fail("is missing");
  const auto count_draws = [&](std::int64_t members) {
    if (members == 0) order.fail("leaves no records, so an epoch has no steps");
    const std::int64_t draws = order["draws"] ? order["draws"].integer(1, kMaxDraws) : members;
    note("order", static_cast<int>(mode), draws == members ? 0 : draws);
    return draws;
  };

  if (mode == Mode::mix) {
    std::vector<MixPart> parts = make_parts(order, fields, names);
    std::int64_t members = 0;
    for (const MixPart& part : parts) members += part_sizes_.emplace_back(part.population.size());
    const std::int64_t draws = count_draws(members);
    std::optional<MixTokens> tokens;
    if (!planned_.empty()) tokens = {planned_.front(), form.cutting};
    return mixed_order(std::move(parts), tokens, draws, Key(seed_, Purpose::mix));
  }

  Population population =
      finish(make_subset(order["subset"], records_, names), order["filter"], fields);
  const std::int64_t draws = count_draws(population.size());
  sequential_ = mode == Mode::sequential;
  if (mode != Mode::weighted) {
    return pass_order(std::move(population),
                      sequential_ ? std::nullopt : std::optional(Key(seed_, Purpose::shuffle)));
  }
  return at_place(weights.place(), [&] {
    const SourcePtr source = open_source(weights, names).source;
    if (source->size() != records_) {
      fail<DataError>("{}: has {} weights, but there are {} records", source->name(),
                      source->size(), records_);
    }
    std::vector<std::int64_t> sums = running_weights(population, *source);
    Key& key = hash_in(hashes_, "weights");
    for (const std::int64_t sum : sums) key = key.with(sum);
    return weighted_order(std::move(population), std::move(sums), draws,
                          Key(seed_, Purpose::weighted));
  });
}

std::vector<MixPart> Sequence::make_parts(const Setting& order, const Fields& fields,
                                          const SourceNames& names) {
  const std::vector<Setting> weights = order["weights"].items();
  part_ends_ = fields.parts(weights.size(), order["weights"]);
  std::partial_sum(part_ends_.begin(), part_ends_.end(), part_ends_.begin());

  std::vector<std::vector<std::int64_t>> subsets(weights.size());
  if (order["subset"]) {
    make_subset(order["subset"], records_, names)
        .for_each_block([&](std::int64_t /*first*/, Ids ids, Scratch& /*scratch*/) {
          for (const std::int64_t id : ids) subsets[part_of(id)].push_back(id);
        });
  }
  std::vector<MixPart> parts;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::int64_t first = i == 0 ? 0 : part_ends_[i - 1];
    Population all = order["subset"] ? Population::list(std::move(subsets[i]))
                                     : Population::range(first, part_ends_[i] - first);
    const MixPart& part = parts.emplace_back(
        MixPart{finish(std::move(all), order["filter"], fields), weights[i].number()});
    if (part.weight < 0) weights[i].fail("a weight cannot be negative");
    if (part.weight > 0 && part.population.size() == 0)
      weights[i].fail("this part has no records to draw");
    note("weights", std::bit_cast<std::int64_t>(part.weight));
  }
  if (std::ranges::max_element(parts, {}, &MixPart::weight)->weight == 0)
    order["weights"].fail("all weights are 0");
  return parts;
}

}  // namespace stoker::detail
