// Loads recordings of spoken digits as padded batches of like length, resampled to 16 kHz.
//
//   spoken_digits FOLDER    reads WAV files whose names start with their digit, as in the Free
//                           Spoken Digit Dataset
//   spoken_digits           writes tones to a temporary folder instead

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <string>

#include <stoker/media.hpp>
#include <stoker/stoker.hpp>

namespace {

namespace fs = std::filesystem;

/// 100 WAV files of 16 bits at 8 kHz. The pitch rises with the digit.
void write_tones(const fs::path& folder) {
  fs::create_directory(folder);
  for (int take = 0; take < 100; ++take) {
    const int digit = take % 10;
    const int frames = 2000 + 40 * take;
    std::ofstream file(
        folder / std::to_string(digit).append("_").append(std::to_string(take)).append(".wav"));
    const auto put = [&](int bytes, int value) {
      for (int i = 0; i < bytes; ++i) file.put(static_cast<char>(value >> (8 * i)));
    };
    file << "RIFF";
    put(4, 36 + 2 * frames);
    file << "WAVEfmt ";
    for (const int word : {16, 0x1'0001, 8000, 16000, 0x10'0002}) put(4, word);
    file << "data";
    put(4, 2 * frames);
    for (int i = 0; i < frames; ++i)
      put(2, static_cast<int>(8000 * std::sin(0.1 * (digit + 2) * i)));
  }
}

/// Records are numbered in the order of their files' names.
stoker::Tensor digits_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string name = file.filename();
    if (name.ends_with(".wav") && name[0] >= '0' && name[0] <= '9') names.insert(name);
  }
  auto digits = stoker::Tensor::empty({std::ssize(names)}, stoker::DType::int64);
  std::ranges::transform(names, digits.view<std::int64_t>().begin(),
                         [](const std::string& name) { return name[0] - '0'; });
  return digits;
}

void load(const fs::path& folder) {
  stoker::Options options;
  stoker::add_media(options.registry);
  options.tensors["digits"] = digits_in(folder);
  options.overrides = {"fields.audio.source=" + fs::absolute(folder).string(),
                       R"(fields.digit={"source": {"memory": "digits"}})"};
  stoker::Loader loader = stoker::open(SAMPLE_DIR "/spoken_digits.json", options);

  std::array<double, 10> seconds{};
  double frames = 0;
  double padded = 0;
  for (const stoker::Batch& batch : loader.epoch(0)) {
    for (const auto& [id, message] : batch.skipped()) std::printf("skipped %s\n", message.c_str());
    const std::span lengths = batch["audio.lengths"].view<std::int64_t>();
    const std::span digits = batch["digit"].view<std::int64_t>();
    std::printf("audio %s\n", to_string(batch["audio"].shape()).c_str());
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      seconds.at(digits[i]) += static_cast<double>(lengths[i]) / 16000;
      frames += static_cast<double>(lengths[i]);
    }
    padded += static_cast<double>(batch["audio"].elements());
  }
  for (int digit = 0; digit < 10; ++digit)
    std::printf("digit %d: %.2f s\n", digit, seconds.at(digit));
  std::printf("%.0f frames in all, and %.1f%% padding\n", frames, 100 * (1 - frames / padded));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    load(argv[1]);
    return 0;
  }
  const fs::path tones =
      fs::temp_directory_path() / ("stoker-tones-" + std::to_string(std::random_device()()));
  write_tones(tones);
  load(tones);
  fs::remove_all(tones);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
