// Trains a linear classifier on several ranks, and goes on from its checkpoint if it was stopped.
//
//   mpirun -n 3 data_parallel run.checkpoint 40    # killed after 40 optimizer steps
//   mpirun -n 2 data_parallel run.checkpoint       # goes on, on any number of ranks

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>

#include <stoker/stoker.hpp>

namespace {

constexpr int kPixels = 64;
constexpr int kClasses = 10;
constexpr int kEpochs = 8;
constexpr int kStepsPerCheckpoint = 7;
constexpr float kLearningRate = 1;

using Weights = std::array<float, std::size_t{kClasses} * kPixels>;

/// Adds the gradient of the batch's summed loss. An empty batch adds nothing.
void add_gradient(const Weights& weights, const stoker::Batch& batch, Weights& gradient) {
  const std::span<const std::int64_t> labels = batch["label"].view<std::int64_t>();
  for (std::size_t record = 0; record < labels.size(); ++record) {
    const auto image = batch["image"].view<float>().subspan(record * kPixels, kPixels);
    std::array<float, kClasses> scores{};
    for (std::size_t i = 0; i < weights.size(); ++i)
      scores[i / kPixels] += weights[i] * image[i % kPixels];
    const float highest = std::ranges::max(scores);
    float sum = 0;
    for (float& score : scores) sum += score = std::exp(score - highest);
    scores[labels[record]] -= sum;
    for (std::size_t i = 0; i < weights.size(); ++i)
      gradient[i] += scores[i / kPixels] / sum * image[i % kPixels];
  }
}

/// The loader's state and the weights share a file that is replaced in one step, so they always
/// belong together.
void save(const std::string& file, const stoker::Loader& loader, const Weights& weights) {
  std::ofstream out(file + ".new", std::ios::binary);
  out.exceptions(std::ios::failbit | std::ios::badbit);
  out << loader.state().json() << '\n';
  out.write(reinterpret_cast<const char*>(weights.data()), sizeof weights);
  out.close();
  std::filesystem::rename(file + ".new", file);
}

void load(const std::string& file, stoker::Loader& loader, Weights& weights) {
  std::ifstream in(file, std::ios::binary);
  in.exceptions(std::ios::failbit | std::ios::badbit);
  std::string state;
  std::getline(in, state);
  in.read(reinterpret_cast<char*>(weights.data()), sizeof weights);
  loader.restore(stoker::State::parse(state));
}

void train(int rank, const std::string& checkpoint, int killed_after) {
  stoker::Loader loader = stoker::open(SAMPLE_DIR "/data_parallel.json");
  Weights weights{};
  if (std::filesystem::exists(checkpoint)) load(checkpoint, loader, weights);
  if (const stoker::State state = loader.state(); rank == 0) {
    std::printf("starting in epoch %ld, after %ld records\n", state.epoch(), state.position());
    std::fflush(stdout);
  }

  Weights gradient{};
  int steps = 0;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    for (const stoker::Batch& batch : loader.epoch(epoch)) {
      add_gradient(weights, batch, gradient);
      const stoker::StepTotals step = batch.step();
      if (!step.ends_accumulation) continue;

      MPI_Allreduce(MPI_IN_PLACE, gradient.data(), gradient.size(), MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD);
      // Each record weighs the same, even in a last step in which some ranks have fewer.
      for (std::size_t i = 0; i < weights.size(); ++i)
        weights[i] -= kLearningRate * gradient[i] / float(step.records);
      gradient = {};
      if (++steps % kStepsPerCheckpoint == 0 && rank == 0) save(checkpoint, loader, weights);
      if (steps == killed_after && rank == 0) std::raise(SIGKILL);
    }
  }
  if (rank != 0) return;
  save(checkpoint, loader, weights);
  std::printf("finished after %d optimizer steps\n", steps);
}

}  // namespace

int main(int argc, char** argv) {
  // Stoker's threads never call MPI.
  int threading = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try {
    if (argc < 2) throw std::invalid_argument("usage: data_parallel CHECKPOINT [KILLED_AFTER]");
    train(rank, argv[1], argc > 2 ? std::stoi(argv[2]) : 0);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
