#include "runtime/transfer/transferer.hpp"

#include "runtime/base/error.hpp"

namespace stoker {

int cuda_device_count() { return 0; }

namespace detail {

std::shared_ptr<std::byte> Shipment::deliver(Stream /*stream*/) && { return nullptr; }

Transferer::Transferer(Device /*device*/) { fail<DeviceError>("this build of Stoker has no CUDA"); }

Shipment Transferer::send(Slot& /*slot*/, const Layout& /*layout*/) { return {}; }

}  // namespace detail
}  // namespace stoker
