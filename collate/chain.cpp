#include "collate/chain.hpp"

#include "collate/arithmetic.hpp"
#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

class TransformedSource final : public Source {
 public:
  TransformedSource(SourcePtr input, std::unique_ptr<const Transform> transform)
      : Source(input->size(), transform->type()),
        input_(std::move(input)),
        transform_(std::move(transform)) {}

  Rows read(const Selection& selection, Scratch& scratch) const override {
    return apply_in_scratch(*transform_, input_->read(selection, scratch), selection, scratch);
  }

  std::string name() const override { return input_->name(); }
  std::string locate(std::int64_t id) const override { return input_->locate(id); }

 private:
  SourcePtr input_;
  std::unique_ptr<const Transform> transform_;
};

}  // namespace

Rows apply_in_scratch(const Transform& transform, const Rows& rows, const Selection& selection,
                      Scratch& scratch) {
  const DType dtype = transform.type().dtype;
  const Shapes shapes = transform.measure(rows, selection, scratch);
  const std::int64_t bytes = total(shapes.elements(scratch), shapes.size()) * size_of(dtype);
  const Places places =
      end_to_end(shapes, dtype, scratch).in(scratch.take<std::byte>(bytes).data());
  transform.apply(rows, selection, places, scratch);
  return {dtype, shapes, {places.data.base, places.data.stride, places.data.index}};
}

Chain::Chain(SourcePtr source, std::optional<DType> dtype)
    : source_(std::move(source)), asked_(dtype), stored_(source_->type().dtype) {}

DType Chain::float_type() const {
  return type().dtype == DType::float64 || asked_ == DType::float64 ? DType::float64
                                                                    : DType::float32;
}

std::int64_t Chain::next_draws(const std::string& name) {
  return static_cast<std::int64_t>(
      Key(0, Purpose::transform).with(name).with(drawn_[name]++).bits());
}

void Chain::append(std::unique_ptr<Transform> transform) {
  if (last_ && last_->absorb(*transform)) return;
  settle();
  last_ = std::move(transform);
}

const SourcePtr& Chain::settle() {
  if (!last_) return source_;
  if (const auto side = last_->side_output()) {
    fail<ConfigError>(
        "the output \"{}\" cannot be followed by a transform or collator that needs a pass of its "
        "own. Put all geometry first, and only arithmetic after it.",
        side->suffix);
  }
  source_ = std::make_shared<TransformedSource>(source_, std::move(last_));
  one_pass_ = false;
  return source_;
}

void Chain::replace(SourcePtr source) {
  source_ = std::move(source);
  last_.reset();
  stored_ = source_->type().dtype;
  one_pass_ = false;
}

void Chain::convert() {
  const DType dtype = asked_.value_or(stored_);
  if (dtype != type().dtype) append(std::make_unique<Arithmetic>(type(), dtype));
}

Chain::Ends Chain::finish(bool in_parts) && {
  if (last_ && in_parts && !last_->writes_parts()) settle();
  if (!last_) last_ = std::make_unique<Arithmetic>(type(), type().dtype);
  return {std::move(source_), std::move(last_)};
}

}  // namespace stoker::detail
