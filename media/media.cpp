#include <stoker/media.hpp>

#include "media/audio/decoder.hpp"
#include "media/audio/lengths.hpp"
#include "media/image/images.hpp"
#include "runtime/pipeline/catalog.hpp"

namespace stoker {

void add_media(Registry& registry) {
  detail::Catalog& catalog = detail::Catalog::edit(registry);
  catalog.decoders["audio"] = detail::append_audio_decoder;
  catalog.decoded_lengths["audio"] = detail::audio_lengths;
  detail::add_images(catalog);
}

}  // namespace stoker
