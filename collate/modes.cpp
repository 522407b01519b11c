#include "collate/modes.hpp"

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

constexpr std::int64_t kMaxLength = std::int64_t{1} << 40;

void check_lengths(const CollateOptions& options) {
  const auto check = [](std::string_view key, std::optional<std::int64_t> value) {
    if (value && (*value < 1 || *value > kMaxLength)) {
      fail<ConfigError>("\"{}\" is {}, but must be from 1 to {}", key, *value, kMaxLength);
    }
  };
  check("multiple", options.multiple);
  check("max_length", options.max_length);
  check("length", options.length);
  if (options.length && *options.length % options.multiple != 0) {
    fail<ConfigError>(R"("length" is {}, which is no multiple of "multiple", {})", *options.length,
                      options.multiple);
  }
}

}  // namespace

CollateOptions parse_collate_options(CollateMode mode, const Setting& setting) {
  CollateOptions options{.mode = mode};
  if (!setting.is_object()) return options;
  setting.allow({"mode", "fill", "side", "mask", "multiple", "max_length", "length"});
  if (const Setting fill = setting["fill"]) options.fill = fill.scalar();
  if (const Setting side = setting["side"]) options.side = Side(side.choice({"right", "left"}));
  if (const Setting mask = setting["mask"]) options.mask = mask.boolean();
  if (const Setting multiple = setting["multiple"]) options.multiple = multiple.integer(1);
  if (const Setting most = setting["max_length"]) options.max_length = most.integer(1);
  if (const Setting length = setting["length"]) options.length = length.integer(1);
  return options;
}

std::unique_ptr<Collator> make_collator(const std::string& name, const RecordType& type,
                                        const CollateOptions& options) {
  const std::string_view mode = kCollateModes.at(static_cast<std::size_t>(options.mode));
  const bool stacks = options.mode == CollateMode::stack;
  const bool pads = !stacks && options.mode != CollateMode::concat;
  const auto refuse = [mode](bool given, std::string_view key) {
    if (given) fail<ConfigError>(R"("{}" does not apply to "{}". Set "mode" to "pad".)", key, mode);
  };
  refuse(!pads && options.mask, "mask");
  refuse(!pads && options.multiple != 1, "multiple");
  refuse(!pads && options.length, "length");
  refuse(stacks && options.max_length, "max_length");
  if (stacks) return make_stack(name, type.dtype);

  check_lengths(options);
  const int least_rank = pads && options.mode != CollateMode::pad ? 2 : 1;
  if (type.shape.rank() < least_rank) {
    fail<ConfigError>(
        R"("{}" needs records of {} or more dimensions, but they are {}. To cut a flat array into )"
        R"(records, give the source "offsets", "lengths" or "shapes".)",
        mode, least_rank, to_string(type));
  }
  return pads ? make_pad(name, type, options) : make_concat(name, type.dtype, options);
}

}  // namespace stoker::detail
