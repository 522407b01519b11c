#include "runtime/pipeline/make_order.hpp"

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

Population make_population(const Setting& subset, std::int64_t records, const SourceNames& names) {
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

}  // namespace

std::uint64_t parse_seed(const Setting& seed) {
  if (!seed) return 0;
  const Scalar value = seed.is_number() ? seed.scalar() : Scalar(0.0);
  const auto* large = std::get_if<std::uint64_t>(&value.value());
  return large != nullptr ? *large : seed.integer();
}

std::unique_ptr<Order> make_order(const Setting& setting, std::int64_t records, std::uint64_t seed,
                                  const SourceNames& names) {
  const Setting order = setting.expanded("mode");
  order.allow({"mode", "subset"});
  const bool shuffles = !order["mode"] || order["mode"].choice({"shuffle", "sequential"}) == 0;
  Population population = make_population(order["subset"], records, names);
  if (population.size() == 0) order["subset"].fail("leaves no records, so an epoch has no steps");
  return shuffles ? shuffled_order(std::move(population), Key(seed, Purpose::shuffle))
                  : sequential_order(std::move(population));
}

}  // namespace stoker::detail
