#include "runtime/transfer/device_op.hpp"

#include "runtime/device/scope.hpp"
#include "runtime/transfer/layout.hpp"

namespace stoker::detail {

void run_device_ops(const Layout& layout, std::byte* image, Device device, Stream stream) {
  if (layout.ops().empty()) return;
  const DeviceScope scope(device);
  for (DeviceOp op : layout.ops()) {
    kernels::Runs& runs = op.runs.runs;
    runs.for_each_array([&](const std::int64_t*& array) {
      array = layout.find<const std::int64_t>(layout.copy_of(array, op.runs.count).value(), image);
    });
    if (op.input) runs.from.base = layout.find(*op.input, image);
    runs.to.base = layout.find(op.output, image);

    const std::int64_t room = layout.shape(op.output).elements();
    if (op.runs.values < room) {
      kernels::fill_values(stream, runs.to.base, room, size_of(op.conversion.to), op.padding);
    }
    kernels::write_runs(stream, op.conversion, op.runs);
  }
}

}  // namespace stoker::detail
