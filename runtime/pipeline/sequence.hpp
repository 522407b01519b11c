#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/order/batcher.hpp"
#include "runtime/order/mix.hpp"
#include "runtime/pipeline/batch_form.hpp"
#include "runtime/pipeline/fields.hpp"

namespace stoker::detail {

/// Hashes of what decides a sequence, by the name that a message gives each.
using Fingerprint = std::map<std::string, Key>;

inline Key& hash_in(Fingerprint& fingerprint, const std::string& name) {
  return fingerprint.try_emplace(name, 0, Purpose::fingerprint).first->second;
}

/// The sequence of units that "order" and "batch" describe.
class Sequence {
 public:
  Sequence(const Setting& order, const BatchForm& form, std::int64_t records, std::uint64_t seed,
           const Fields& fields, const SourceNames& names);

  const Batcher& batcher() const { return *batcher_; }
  /// It leaves out the size of a batch, which does not change the units.
  Fingerprint fingerprint() const;

  /// The fields by whose lengths batches are planned.
  const std::vector<Lengths>& planned_by() const { return planned_; }

  /// In a mix, the records that each part draws from.
  const std::vector<std::int64_t>& part_sizes() const { return part_sizes_; }
  bool is_mix() const { return !part_ends_.empty(); }
  /// In a mix, the entry of the "path" list that a record comes from.
  std::int64_t part_of(std::int64_t id) const {
    return std::ranges::upper_bound(part_ends_, id) - part_ends_.begin();
  }

 private:
  std::unique_ptr<Order> make_order(const Setting& order, const BatchForm& form,
                                    const Fields& fields, const SourceNames& names);
  std::vector<MixPart> make_parts(const Setting& order, const Fields& fields,
                                  const SourceNames& names);
  Population finish(Population population, const Setting& filter, const Fields& fields);
  /// Adds values to the hash of that name.
  template <class... Parts>
  void note(const std::string& name, const Parts&... parts) {
    Key& key = hash_in(hashes_, name);
    ((key = key.with(parts)), ...);
  }

  std::int64_t records_;
  std::uint64_t seed_;
  std::vector<Lengths> planned_;
  std::vector<std::int64_t> part_sizes_;
  std::vector<std::int64_t> part_ends_;
  bool sequential_ = false;
  Fingerprint hashes_;
  std::unique_ptr<const Batcher> batcher_;
};

}  // namespace stoker::detail
