#include "runtime/pipeline/adapters.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

/// Rows of `make(i)` for each record, which stay alive with the scratch memory.
template <class Make>
Rows made_rows(std::int64_t count, const RecordType& type, Scratch& scratch, const Make& make) {
  auto& tensors = scratch.keep(std::vector<Tensor>());
  tensors.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    try {
      tensors.push_back(make(i));
    } catch (const std::exception& error) {
      throw RecordError(i, error.what());
    }
  }
  return rows_of(tensors, type, scratch);
}

class FunctionSource final : public Source {
 public:
  FunctionSource(Records records, const RecordType& type, std::string name)
      : Source(records.count, type), read_(std::move(records.read)), name_(std::move(name)) {}

  Rows read(const Selection& selection, Scratch& scratch) const override {
    return made_rows(selection.size(), type(), scratch,
                     [&](std::int64_t i) { return read_(selection.ids[i]); });
  }

  std::string name() const override { return name_; }

 private:
  std::function<Tensor(std::int64_t)> read_;
  std::string name_;
};

class MappedSource final : public Source {
 public:
  MappedSource(RecordTransform transform, SourcePtr input, const RecordType& type)
      : Source(input->size(), type), transform_(std::move(transform)), input_(std::move(input)) {}

  Rows read(const Selection& selection, Scratch& scratch) const override {
    // Each transform of a field draws from a key of its own.
    Selection earlier = selection;
    earlier.key = selection.key.with("input");
    const Rows rows = input_->read(earlier, scratch);
    return made_rows(selection.size(), type(), scratch, [&](std::int64_t i) {
      return transform_(tensor_of(rows, i), selection.key_of(i).bits());
    });
  }

  std::string name() const override { return input_->name(); }
  std::string locate(std::int64_t id) const override { return input_->locate(id); }

 private:
  RecordTransform transform_;
  SourcePtr input_;
};

class FunctionCollator final : public Collator {
 public:
  FunctionCollator(RecordCollator collator, std::string field)
      : collator_(std::move(collator)), field_(std::move(field)) {}

  Arrangement measure(const Gathered& gathered, Layout& layout, Scratch& scratch) const override {
    const Rows& rows = gathered.rows;
    std::vector<Tensor> records;
    for (std::int64_t i = 0; i < rows.size(); ++i) records.push_back(tensor_of(rows, i));
    auto& results = scratch.keep(Results());
    for (auto& [suffix, tensor] : collator_(records)) {
      if (tensor.device().is_cuda()) fail("the collator's result is not in host memory");
      const auto& name = scratch.keep(suffix.empty() ? field_ : field_ + "." + suffix);
      results.emplace_back(layout.add(name, tensor.dtype(), tensor.shape()), std::move(tensor));
    }
    return {.notes = &results};
  }

  void finish(const Arrangement& arrangement, const Layout& layout,
              std::byte* slot) const override {
    for (const auto& [array, tensor] : *static_cast<const Results*>(arrangement.notes)) {
      std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.bytes(),
                  layout.find(array, slot));
    }
  }

  bool reads_values() const override { return true; }

 private:
  /// Each tensor, after its number in the layout.
  using Results = std::vector<std::pair<int, Tensor>>;

  RecordCollator collator_;
  std::string field_;
};

}  // namespace

SourcePtr adapt_source(Records records, std::string name) {
  if (records.count <= 0) fail<DataError>("{}: has no records", name);
  const RecordType type = at_place(name + ", record 0", [&] { return type_like(records.read(0)); });
  return std::make_shared<FunctionSource>(std::move(records), type, std::move(name));
}

SourcePtr adapt_transform(RecordTransform transform, SourcePtr input) {
  if (input->size() == 0) fail<DataError>("{}: has no records", input->name());
  const RecordType type = at_place(input->locate(0), [&] {
    Scratch scratch;
    const std::int64_t first = 0;
    return type_like(transform(tensor_of(input->read({Ids(&first, 1)}, scratch), 0), 0));
  });
  return std::make_shared<MappedSource>(std::move(transform), std::move(input), type);
}

std::unique_ptr<Collator> adapt_collator(RecordCollator collator, std::string field) {
  return std::make_unique<FunctionCollator>(std::move(collator), std::move(field));
}

}  // namespace stoker::detail
