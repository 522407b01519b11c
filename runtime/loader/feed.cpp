#include "runtime/loader/feed.hpp"

#include "runtime/base/error.hpp"

namespace stoker::detail {
namespace {

std::unique_ptr<Transferer> transferer_to(Device device, const Setting& setting) {
  if (device.is_cpu()) return nullptr;
  return at_place(setting.place(), [&] { return std::make_unique<Transferer>(device); });
}

}  // namespace

Feed::Feed(const Setting& root, const Options& options)
    : settings_(root["loader"]),
      pipeline_(root, options, settings_.device),
      schedule_(settings_.schedule(pipeline_.batcher(), pipeline_.form().drop_last, root["batch"])),
      pool_(std::make_shared<SlotPool>(settings_.max_memory, settings_.device.is_cuda())),
      transferer_(transferer_to(settings_.device, root["loader"]["device"])),
      totals_(settings_.short_depth + 2),
      ring_(settings_, schedule_, *pool_, std::bind_front(&Feed::build, this)) {}

void Feed::attempt(Ticket ticket, const Step& step, const Omissions& omissions, Parcel& parcel,
                   Scratch& scratch) {
  const Pipeline::Draft draft = pipeline_.measure(step.run, scratch, omissions);
  // Fewer records can take more room only with sampled neighbours or a trainer's own collator.
  if (!parcel.lease || parcel.lease->slot->capacity() < draft.layout.bytes()) {
    if (parcel.lease && settings_.max_memory) {
      fail(
          "{}. The batch is larger without this record, but under loader.max_memory it cannot "
          "grow.",
          omissions.records.back().message);
    }
    parcel.lease = std::make_shared<Lease>(Lease{pool_->borrow(ticket, draft.layout.bytes()), step,
                                                 pipeline_.seed_of(step.run), settings_.device,
                                                 weak_from_this()});
  }
  Slot& slot = *parcel.lease->slot;
  pipeline_.fill(draft, slot.data(), scratch);
  if (transferer_) parcel.shipment = transferer_->send(slot, draft.layout);
}

Parcel Feed::build(Ticket ticket, const Step& step, Scratch& scratch) {
  Parcel parcel;
  Omissions omissions;
  for (;; scratch.clear()) {
    try {
      attempt(ticket, step, omissions, parcel, scratch);
      break;
    } catch (const SkippableRecord& record) {
      omissions.add(record);
    }
  }
  parcel.lease->skipped = std::move(omissions.records);
  try {
    if (totals_wanted_) totals(step);
  } catch (const Error&) {
    // It is another batch's fault, and the trainer gets it if it asks.
  }
  return parcel;
}

StepTotals Feed::totals(const Step& step) const {
  totals_wanted_ = true;
  const Run run = schedule_.accumulation_of(step);
  StepTotals totals = *totals_.get(run, [&] { return pipeline_.totals(run); });
  totals.ends_accumulation = step.next.accumulated == 0;
  return totals;
}

const std::map<std::string, std::string>& Feed::fingerprint() {
  if (fingerprint_.empty()) {
    for (const auto& [name, key] : pipeline_.fingerprint())
      fingerprint_[name] = fmt::format("{:016x}", key.bits());
  }
  return fingerprint_;
}

void Feed::resume(Position position) {
  seek(position);
  resumes_ = true;
}

void Feed::start_epoch(std::int64_t epoch) {
  if (!resumes_ || epoch > position_.epoch) seek({epoch});
}

void Feed::seek(Position position) {
  resumes_ = false;
  if (position == position_ && ring_.started()) return;
  position_ = position;
  ring_.start(position);
}

std::shared_ptr<const Lease> Feed::next() {
  if (!ring_.started()) ring_.start(position_);
  Parcel parcel = ring_.take();
  try {
    if (parcel.error) std::rethrow_exception(parcel.error);
    if (parcel.shipment) parcel.lease->on_device = std::move(*parcel.shipment).deliver(stream_);
  } catch (...) {
    ring_.start(position_);
    throw;
  }
  parcel.lease->slot.hand_over();
  position_ = parcel.lease->step.next;
  resumes_ = false;
  return std::move(parcel.lease);
}

}  // namespace stoker::detail
