#include <cstdint>
#include <iostream>

#include <stoker/stoker.hpp>

int main() {
  stoker::Loader loader = stoker::open(SAMPLE_DIR "/first.json");
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const stoker::Batch& batch : loader.epoch(epoch)) {
      const std::span labels = batch["label"].view<std::int64_t>();
      std::cout << "epoch " << epoch << ": images " << to_string(batch["image"].shape())
                << ", first label " << labels[0] << '\n';
    }
  }
}
