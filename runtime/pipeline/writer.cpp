#include "runtime/pipeline/writer.hpp"

namespace stoker::detail {

Writer::Writer(const std::string& field, Chain::Ends ends, const Source& stored, Storage storage,
               std::optional<Device> gpu)
    : ends_(std::move(ends)), type_(ends_.last->type()), side_(ends_.last->side_output()) {
  if (side_) side_name_ = field + std::string(side_->suffix);
  // A value that does not fit has to be an error of its batch, which the GPU cannot report in time.
  const auto* arithmetic = dynamic_cast<const Arithmetic*>(ends_.last.get());
  if (!gpu || arithmetic == nullptr || arithmetic->can_fail()) return;

  const RecordType& input = ends_.source->type();
  if (storage != Storage::host && ends_.source.get() == &stored) {
    resident_ = resident_source(stored, storage, *gpu);
    over_link_ = storage == Storage::pinned;
  } else if (size_of(input.dtype) < size_of(type_.dtype)) {
    plain_copy_.emplace(input, input.dtype);
  } else {
    return;
  }
  on_gpu_.emplace(*arithmetic, *gpu);
}

Rows Writer::find(const Selection& selection, Scratch& scratch) const {
  if (selection.ids.empty()) return no_rows(ends_.source->type(), scratch);
  return (resident_ ? resident_ : ends_.source)->read(selection, scratch);
}

Rows Writer::measure(const Rows& rows, const Selection& selection, Scratch& scratch) const {
  if (selection.ids.empty()) return no_rows(type_, scratch);
  return {type_.dtype, ends_.last->measure(rows, selection, scratch), rows.data};
}

Writer::Job Writer::plan(const Rows& rows, const Arrangement& arrangement, Layout& layout,
                         Scratch& scratch) const {
  if (side_) {
    const Shape shape = join({rows.size()}, side_->type.shape);
    return {rows, arrangement, layout.add(side_name_, side_->type.dtype, shape)};
  }
  if (!on_gpu_) return {rows, arrangement};
  if (resident_) {
    DeviceOp op = on_gpu_->op(rows, arrangement, scratch);
    op.runs.over_link = over_link_;
    layout.add_op(op);
    return {};
  }
  // The records cross the link end to end, without padding.
  const Shapes& sent = arrangement.places->grid ? rows.shapes : arrangement.places->kept;
  const Places places = end_to_end(sent, rows.dtype, scratch);
  const int array = layout.add("", rows.dtype, {total(sent.elements(scratch), sent.size())});
  const Rows arrived{rows.dtype, rows.shapes, {nullptr, places.data.stride, places.data.index}};
  DeviceOp op = on_gpu_->op(arrived, arrangement, scratch);
  op.input = array;
  layout.add_op(op);
  return {rows, {array, places}};
}

void Writer::write(const Job& job, const Selection& selection, const Layout& layout,
                   std::byte* slot, Scratch& scratch) const {
  const Transform& transform = plain_copy_ ? *plain_copy_ : *ends_.last;
  write_records(transform, job.rows, selection, job.target, layout, slot, scratch);
  if (job.side) transform.write_side_output(job.rows, selection, layout.find(*job.side, slot));
}

Rows Writer::on_host(const Selection& selection, Scratch& scratch) const {
  if (selection.ids.empty()) return no_rows(type_, scratch);
  return apply_in_scratch(*ends_.last, ends_.source->read(selection, scratch), selection, scratch);
}

}  // namespace stoker::detail
