#include "runtime/pipeline/make_population.hpp"

#include <limits>

#include "runtime/base/error.hpp"

namespace stoker::detail {

std::uint64_t parse_seed(const Setting& seed) {
  if (!seed) return 0;
  const Scalar value = seed.is_number() ? seed.scalar() : Scalar(0.0);
  const auto* large = std::get_if<std::uint64_t>(&value.value());
  return large != nullptr ? *large : seed.integer(0);
}

Population make_subset(const Setting& subset, std::int64_t records, const SourceNames& names) {
  if (!subset) return Population::range(0, records);
  if (!subset.is_object() || !(subset["split"] || subset["seed"])) {
    return at_place(subset.place(), [&] {
      return Population::subset(*open_source(subset, names).source, records);
    });
  }
  subset.allow({"split", "seed"});
  const std::vector<Setting> shares = subset["split"].items();
  if (shares.size() != 2 || shares[0].number() < 0 || shares[0].number() >= shares[1].number() ||
      shares[1].number() > 1) {
    subset["split"].fail("expected two rising shares from 0 to 1, as in [0.0, 0.9]");
  }
  return Population::split(records, shares[0].number(), shares[1].number(),
                           parse_seed(subset["seed"]));
}

void apply_filter(const Setting& filter, const Fields& fields, Population& population) {
  struct Rule {
    Lengths lengths;
    std::int64_t min;
    std::int64_t max;
  };
  std::vector<Rule> rules;
  filter.allow(fields.names());
  for (const std::string& name : filter.keys()) {
    const Setting bounds = filter[name];
    bounds.allow({"min_length", "max_length"});
    const std::int64_t min = bounds["min_length"] ? bounds["min_length"].integer(0) : 0;
    rules.push_back({fields.lengths(name, bounds), min,
                     bounds["max_length"] ? bounds["max_length"].integer(min)
                                          : std::numeric_limits<std::int64_t>::max()});
  }
  if (rules.empty()) return;

  Bitmap kept;
  population.for_each_block([&](std::int64_t first, Ids ids, Scratch& scratch) {
    std::pmr::vector<bool> fails(ids.size(), false, &scratch);
    for (const Rule& rule : rules) {
      const Ids lengths = rule.lengths.of(ids, scratch);
      for (std::size_t i = 0; i < ids.size(); ++i) {
        if (lengths[i] < rule.min || lengths[i] > rule.max) fails[i] = true;
      }
    }
    for (std::int64_t i = 0; i < std::ssize(ids); ++i) {
      if (!fails[i]) kept.push_back(first + i);
    }
  });
  population.keep(std::move(kept));
}

}  // namespace stoker::detail
