#include "collate/extents.hpp"
#include "collate/modes.hpp"

namespace stoker::detail {
namespace {

class Stack final : public Collator {
 public:
  Stack(std::string name, DType dtype) : name_(std::move(name)), dtype_(dtype) {}

  Arrangement measure(const Rows& rows, const Selection& selection, Layout& layout,
                      Scratch& /*scratch*/) const override {
    check_agreement(rows.shapes, {}, selection.ids,
                    R"(they cannot be stacked. Set "collate" to "pad" or "concat".)");
    return {Shapes::same(rows.size(), rows.shapes[0]),
            layout.add(name_, dtype_, join({rows.size()}, rows.shapes[0]))};
  }

  std::optional<Places> place(const Arrangement& arrangement, const Layout& layout, std::byte* slot,
                              Scratch& scratch) const override {
    return end_to_end(layout.find(arrangement.array, slot), arrangement.kept, dtype_, scratch);
  }

 private:
  std::string name_;
  DType dtype_;
};

}  // namespace

std::unique_ptr<Collator> make_stack(const std::string& name, DType dtype) {
  return std::make_unique<Stack>(name, dtype);
}

}  // namespace stoker::detail
