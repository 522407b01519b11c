#include "collate/extents.hpp"
#include "collate/modes.hpp"

namespace stoker::detail {
namespace {

class Concat final : public Collator {
 public:
  Concat(const std::string& name, DType dtype, std::optional<std::int64_t> max_length)
      : name_(name),
        lengths_name_(name + ".lengths"),
        offsets_name_(name + ".offsets"),
        dtype_(dtype),
        max_length_(max_length) {}

  Arrangement measure(const Rows& rows, const Selection& selection, Layout& layout,
                      Scratch& scratch) const override {
    check_agreement(rows.shapes, kFree, selection.ids,
                    "they cannot be joined: only their first dimension may differ.");
    const Shapes kept = cut(rows.shapes, kFree, max_length_, scratch);
    Shape shape(kept[0]);
    shape[0] = 0;
    for (std::int64_t i = 0; i < kept.size(); ++i) shape[0] += kept[i][0];
    const int array = layout.add(name_, dtype_, shape);
    layout.add(lengths_name_, DType::int64, {kept.size()});
    layout.add(offsets_name_, DType::int64, {kept.size() + 1});
    return {kept, array};
  }

  std::optional<Places> place(const Arrangement& arrangement, const Layout& layout, std::byte* slot,
                              Scratch& /*scratch*/) const override {
    const Shapes& kept = arrangement.kept;
    auto* lengths = layout.find<std::int64_t>(arrangement.array + 1, slot);
    auto* offsets = layout.find<std::int64_t>(arrangement.array + 2, slot);
    offsets[0] = 0;
    for (std::int64_t i = 0; i < kept.size(); ++i) {
      lengths[i] = kept[i][0];
      offsets[i + 1] = offsets[i] + lengths[i];
    }
    const std::int64_t row_bytes = product(kept[0].subspan(1)) * size_of(dtype_);
    return Places{{layout.find(arrangement.array, slot), row_bytes, offsets}, kept};
  }

  bool places_parts() const override { return max_length_.has_value(); }

 private:
  static constexpr FreeAxes kFree{0, 1};

  std::string name_;
  std::string lengths_name_;
  std::string offsets_name_;
  DType dtype_;
  std::optional<std::int64_t> max_length_;
};

}  // namespace

std::unique_ptr<Collator> make_concat(const std::string& name, DType dtype,
                                      const CollateOptions& options) {
  return std::make_unique<Concat>(name, dtype, options.max_length);
}

}  // namespace stoker::detail
