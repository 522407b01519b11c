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
      schedule_(pipeline_.batcher(), pipeline_.drops_last()),
      pool_(std::make_shared<SlotPool>(settings_.max_memory, settings_.device.is_cuda())),
      transferer_(transferer_to(settings_.device, root["loader"]["device"])),
      ring_(settings_, schedule_, *pool_, std::bind_front(&Feed::build, this)) {
  if (!schedule_.has_step({})) {
    root["batch"].fail(R"(an epoch has no steps: it is less than a batch, and "last" is "drop")");
  }
}

Parcel Feed::build(Ticket ticket, const Step& step, Scratch& scratch) {
  const Pipeline::Draft draft = pipeline_.measure(step.run, scratch);
  Parcel parcel{std::make_shared<Lease>(Lease{pool_->borrow(ticket, draft.layout.bytes()), step,
                                              pipeline_.seed_of(step.run), settings_.device})};
  Slot& slot = *parcel.lease->slot;
  pipeline_.fill(draft, slot.data(), scratch);
  if (transferer_) parcel.shipment = transferer_->send(slot, draft.layout);
  return parcel;
}

void Feed::seek(Position position) {
  if (position == position_ && ring_.started()) return;
  position_ = position;
  ring_.start(position);
}

std::shared_ptr<const Lease> Feed::next() {
  seek(position_);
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
  return std::move(parcel.lease);
}

}  // namespace stoker::detail
