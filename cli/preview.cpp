#include "cli/commands.hpp"
#include "media/image/contact_sheet.hpp"

namespace stoker::cli {

void write_preview([[maybe_unused]] const std::filesystem::path& file,
                   [[maybe_unused]] const std::map<std::string, Tensor>& outputs) {
#ifdef STOKER_HAS_MEDIA
  std::vector<Tensor> images;
  for (const auto& [name, output] : outputs) {
    if (!name.ends_with(".affine") && detail::holds_images(output)) images.push_back(output);
  }
  if (images.empty()) {
    throw UsageError(
        "--preview: no output has the shape of images: [B, H, W], [B, C, H, W] or [B, H, W, C]");
  }
  detail::write_contact_sheet(file, images);
#else
  throw UsageError("--preview: this program was built without the media component");
#endif
}

}  // namespace stoker::cli
