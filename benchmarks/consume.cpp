// A trainer that only takes batches, through the public API. It opens the pipeline file that it is
// given, prints the seconds until the first batch, and then obeys commands on standard input:
//
//   show                  prints the current batch: a line of JSON, then each output's bytes
//   run WARM_UP SECONDS   takes batches, and prints the records a second after the warm-up

#include <chrono>
#include <cstdint>
#include <ctime>
#include <exception>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <stoker/loader.hpp>
#include <stoker/media.hpp>
#include <stoker/tables.hpp>

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void show(const stoker::Batch& batch) {
  char separator = '{';
  for (const std::string_view name : batch.names()) {
    const stoker::Tensor tensor = batch[name];
    std::cout << separator << '"' << name << R"(": [")" << to_string(tensor.dtype()) << R"(", )"
              << to_string(tensor.shape()) << ']';
    separator = ',';
  }
  std::cout << "}\n";
  for (const std::string_view name : batch.names()) {
    std::cout.write(static_cast<const char*>(batch[name].data()), batch[name].bytes());
  }
}

/// Records a second. Like any trainer, it looks up each output of each batch by name.
double take(stoker::Batches::Iterator& batch, double seconds) {
  std::vector<std::string> names;
  for (const std::string_view name : batch->names()) names.emplace_back(name);

  const Clock::time_point start = Clock::now();
  for (std::int64_t records = 0;;) {
    ++batch;
    for (const std::string& name : names) (*batch)[name];
    records += batch->size();
    const double elapsed = seconds_since(start);
    if (elapsed >= seconds) return static_cast<double>(records) / elapsed;
  }
}

/// The workers go on until the ring is full, and would take the CPUs from the next contender.
void wait_until_idle() {
  const Clock::time_point start = Clock::now();
  std::clock_t before = 0;
  do {
    if (seconds_since(start) > 60) throw std::runtime_error("the loader never went to sleep");
    before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  } while (std::clock() - before > CLOCKS_PER_SEC / 1000);
}

void answer(double value) {
  wait_until_idle();
  std::cout << value << '\n';
}

void consume(const std::filesystem::path& pipeline, const char* state) {
  const Clock::time_point start = Clock::now();
  stoker::Options options;
#ifdef STOKER_HAS_TABLES
  stoker::add_tables(options.registry);
#endif
#ifdef STOKER_HAS_MEDIA
  stoker::add_media(options.registry);
#endif
  stoker::Loader loader = stoker::open(pipeline, options);
  if (state != nullptr) loader.restore(stoker::State::load(state));
  stoker::Batches::Iterator batch = loader.forever().begin();
  answer(seconds_since(start));

  for (std::string command; std::cin >> command;) {
    double warm_up = 0;
    double seconds = 0;
    if (command == "show") {
      show(*batch);
    } else if (command == "run" && std::cin >> warm_up >> seconds) {
      take(batch, warm_up);
      answer(take(batch, seconds));
    } else {
      throw std::runtime_error("not a command: " + command);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const bool resumes = argc == 4 && argv[1] == std::string_view("--resume");
  if (argc != 2 && !resumes) {
    std::cerr << "usage: stoker_consume [--resume STATE] PIPELINE\n";
    return 2;
  }
  try {
    consume(argv[argc - 1], resumes ? argv[2] : nullptr);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
