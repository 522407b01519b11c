// Teaches Stoker a file format, an augmentation and a layout for DNA sequences, which
// extension.json then names like the built-in ones.

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/stoker.hpp>

namespace {

using stoker::DType;
using stoker::Setting;
using stoker::Tensor;

/// A base is stored as its position here, so its complement is 3 minus that.
constexpr std::string_view kBases = "ACGT";

/// A source: each ">" line of the file starts a record, and the lines below it are its bases.
stoker::Records open_fasta(const std::filesystem::path& file, const Setting& /*options*/) {
  std::ifstream in(file);
  if (!in) throw stoker::DataError("cannot be read");

  auto reads = std::make_shared<std::vector<std::vector<std::uint8_t>>>();
  for (std::string line; std::getline(in >> std::ws, line);) {
    if (line.starts_with('>')) {
      reads->emplace_back();
      continue;
    }
    if (reads->empty()) throw stoker::DataError("must start with a \">\" line");
    for (const unsigned char letter : line) {
      if (std::isspace(letter) != 0) continue;
      const std::size_t base = kBases.find(static_cast<char>(std::toupper(letter)));
      if (base == std::string_view::npos) throw stoker::DataError("not only ACGT: " + line);
      reads->back().push_back(static_cast<std::uint8_t>(base));
    }
  }
  // The function owns the reads, so a tensor can borrow one without a copy.
  return {.count = std::ssize(*reads), .read = [reads](std::int64_t id) {
            const std::span<const std::uint8_t> bases = (*reads)[id];
            return Tensor::borrow(bases, {std::ssize(bases)});
          }};
}

/// A transform: sometimes gives the opposite strand. Options are read once, at open.
stoker::RecordTransform reverse_complement(const Setting& options) {
  options.allow({"probability"});
  const double probability = options["probability"].number();
  if (probability < 0 || probability > 1) options["probability"].fail("must be from 0 to 1");

  return [probability](const Tensor& record, std::uint64_t seed) {
    // Drawing only from `seed` gives the same batches with any number of workers.
    std::mt19937_64 random(seed);
    if (!std::bernoulli_distribution(probability)(random)) return record;

    const std::span bases = record.view<const std::uint8_t>();
    Tensor opposite = Tensor::empty(record.shape(), DType::uint8);
    std::transform(bases.rbegin(), bases.rend(), opposite.view<std::uint8_t>().begin(),
                   [](std::uint8_t base) { return 3 - base; });
    return opposite;
  };
}

/// A collator: pads to [max L, B], as recurrent networks take it.
stoker::RecordCollator time_major(const Setting& options) {
  options.allow({"fill"});
  const auto fill = static_cast<std::uint8_t>(options["fill"].integer(0, 255));

  return [fill](std::span<const Tensor> records) {
    const std::int64_t count = std::ssize(records);
    std::int64_t longest = 0;
    for (const Tensor& record : records) longest = std::max(longest, record.elements());

    const Tensor padded = Tensor::empty({longest, count}, DType::uint8);
    const Tensor lengths = Tensor::empty({count}, DType::int64);
    const std::span values = padded.view<std::uint8_t>();
    std::ranges::fill(values, fill);
    for (std::int64_t b = 0; b < count; ++b) {
      const std::span bases = records[b].view<const std::uint8_t>();
      for (std::int64_t t = 0; t < std::ssize(bases); ++t) values[t * count + b] = bases[t];
      lengths.view<std::int64_t>()[b] = std::ssize(bases);
    }
    return std::map<std::string, Tensor>{{"", padded}, {"lengths", lengths}};
  };
}

}  // namespace

int main() try {
  stoker::Options options;
  options.registry.add_source("fasta", open_fasta);
  options.registry.add_transform("reverse_complement", reverse_complement);
  options.registry.add_collator("time_major", time_major);

  for (const stoker::Batch& batch : stoker::open(SAMPLE_DIR "/extension.json", options)) {
    std::cout << "bases " << batch["bases"] << "\nlengths " << batch["bases.lengths"] << '\n';
  }
} catch (const stoker::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
