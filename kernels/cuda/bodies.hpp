#pragma once

#include <cstdint>

#include <stoker/device.hpp>

namespace stoker::kernels {

/// `launch`, for callers that nvcc does not compile. bodies.cu lists the bodies that it takes.
template <class Body>
void launch_body(Stream stream, std::int64_t count, const Body& body);

}  // namespace stoker::kernels
