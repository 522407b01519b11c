#include <algorithm>
#include <cctype>

#include "collate/arithmetic_steps.hpp"
#include "collate/modes.hpp"
#include "runtime/base/error.hpp"
#include "runtime/formats/record_function.hpp"
#include "runtime/pipeline/adapters.hpp"
#include "runtime/pipeline/catalog.hpp"

namespace stoker {

using detail::Catalog;
using detail::Chain;

namespace {

detail::CollatorMaker builtin_collator(CollateMode mode) {
  return [mode](const Setting& collate, const std::string& field, Chain& chain) {
    const CollateOptions options = detail::parse_collate_options(mode, collate);
    return detail::at_place(collate.place(),
                            [&] { return detail::make_collator(field, chain.type(), options); });
  };
}

/// A batch that packs makes this collator itself, so the catalog is asked only when none does.
std::unique_ptr<detail::Collator> refuse_pack(const Setting& collate, const std::string& field,
                                              Chain& /*chain*/) {
  collate.fail(fmt::format(
      R"(needs a batch that packs, as in {{"pack": "{}", "length": 1024, "rows": 8}})", field));
}

}  // namespace

Catalog& Catalog::edit(Registry& registry) {
  const auto copy = std::make_shared<Catalog>(*registry.catalog_);
  registry.catalog_ = copy;
  return *copy;
}

Registry::Registry() : catalog_(std::make_shared<Catalog>()) {
  Catalog& catalog = Catalog::edit(*this);
  catalog.formats = detail::builtin_formats();
  catalog.transforms = {{"scale", detail::append_scale},
                        {"normalize", detail::append_normalize},
                        {"log1p", detail::append_log1p},
                        {"clamp", detail::append_clamp},
                        {"modulo", detail::append_modulo}};
  catalog.collators["pack"] = refuse_pack;
  for (std::size_t mode = 0; mode < detail::kCollateModes.size(); ++mode) {
    catalog.collators.emplace(detail::kCollateModes[mode], builtin_collator(CollateMode(mode)));
  }
}

void Registry::add_source(
    const std::string& name,
    std::function<Records(const std::filesystem::path& file, const Setting& options)> open) {
  std::string lower = name;
  std::ranges::transform(name, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  Catalog::edit(*this).formats[lower] = {
      .open =
          [name, open = std::move(open)](const std::filesystem::path& file, const Setting& source) {
            return detail::adapt_source(open(file, source["options"]),
                                        file.empty() ? name : file.string());
          },
      .keys = {"options"},
      .needs_path = false};
}

void Registry::add_function(const std::string& name, int version,
                            std::function<RecordFunction(const Setting& options)> make) {
  Catalog::edit(*this).formats[name] = detail::function_format(name, version, std::move(make));
}

void Registry::add_transform(const std::string& name,
                             std::function<RecordTransform(const Setting& options)> make) {
  Catalog::edit(*this).transforms[name] = [make = std::move(make)](const Setting& options,
                                                                   Chain& chain) {
    chain.replace(detail::adapt_transform(make(options), chain.settle()));
  };
}

void Registry::add_collator(const std::string& name,
                            std::function<RecordCollator(const Setting& options)> make) {
  Catalog::edit(*this).collators[name] =
      [make = std::move(make)](const Setting& collate, const std::string& field, Chain& chain) {
        const Setting object = collate.expanded("mode");
        object.allow({"mode", "options"});
        chain.settle();
        return detail::adapt_collator(make(object["options"]), field);
      };
}

}  // namespace stoker
