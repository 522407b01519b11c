#pragma once

#include <stoker/registry.hpp>

namespace stoker {

/// Adds the decoders of images and audio, and the transforms of images. Link `stoker::media`.
void add_media(Registry& registry);

}  // namespace stoker
