#include "kernels/cuda/runs.hpp"

#include "kernels/cuda/launch.hpp"
#include "kernels/element.hpp"

// Each run gets the same number of neighbouring threads, its lanes: as many as an average run has
// pieces, so that reads coalesce, and a longer run takes several turns.

namespace stoker::kernels {
namespace {

/// Enough to saturate the link to the host, and few enough to leave the GPU to the trainer.
constexpr std::int64_t kLinkThreads = 16384;

struct alignas(16) Widest {
  std::uint64_t low;
  std::uint64_t high;
};

/// Calls `body(Word{})` with the widest type whose size divides `bits`.
template <class Body>
STOKER_PORTABLE void with_word(std::uintptr_t bits, const Body& body) {
  if (bits % 16 == 0) return body(Widest{});
  if (bits % 8 == 0) return body(std::uint64_t{});
  if (bits % 4 == 0) return body(std::uint32_t{});
  if (bits % 2 == 0) return body(std::uint16_t{});
  body(std::uint8_t{});
}

struct CopyRuns {
  STOKER_PORTABLE void operator()(std::int64_t thread) const {
    const std::int64_t run = thread / lanes;
    const std::byte* from = runs.from[run];
    std::byte* to = runs.to[run];
    const std::int64_t bytes = runs.values[run] * value_bytes;
    with_word(reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to) | bytes,
              [&](auto word) {
                using Word = decltype(word);
                const auto words = bytes / static_cast<std::int64_t>(sizeof(Word));
                for (std::int64_t i = thread % lanes; i < words; i += lanes) {
                  reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
                }
              });
  }

  Runs runs;
  std::int64_t lanes;
  std::int64_t value_bytes;
};

/// All threads take the same branch on each type, which costs little beside the memory's latency.
template <class Work>
struct ConvertRuns {
  STOKER_PORTABLE Work read(const std::byte* from, std::int64_t i) const {
    return dispatch(conversion.from, [=](auto type) {
      using From = typename decltype(type)::type;
      if constexpr (std::is_same_v<From, bool>) {
        return static_cast<Work>(load<bool>(from + i));
      } else {
        return static_cast<Work>(widen(reinterpret_cast<const From*>(from)[i]));
      }
    });
  }

  STOKER_PORTABLE void write(Work x, std::byte* to, std::int64_t i) const {
    dispatch(conversion.to, [&](auto type) {
      using To = typename decltype(type)::type;
      if (fits<To>(x)) {
        reinterpret_cast<To*>(to)[i] = convert<To>(x);
      } else if (misfit != nullptr) {
        *misfit = 1;
      }
    });
  }

  STOKER_PORTABLE void operator()(std::int64_t thread) const {
    const std::int64_t run = thread / lanes;
    for (std::int64_t i = thread % lanes; i < runs.values[run]; i += lanes) {
      const std::int64_t channel =
          conversion.channels == 1
              ? 0
              : (runs.first[run] + i) / runs.per_channel[run] % conversion.channels;
      Work x = read(runs.from[run], i);
      for (int step = 0; step < conversion.count; ++step) {
        const Operation operation = conversion.operations[step];
        x = has_operands(operation)
                ? operate(operation, x, conversion.operand<Work>(step, 0)[channel],
                          conversion.operand<Work>(step, 1)[channel])
                : operate(operation, x, x, x);
      }
      write(x, runs.to[run], i);
    }
  }

  Runs runs;
  std::int64_t lanes;
  Conversion conversion;
  std::int32_t* misfit;
};

struct FillValues {
  STOKER_PORTABLE void operator()(std::int64_t i) const {
    with_word(value_bytes, [&](auto word) {
      using Word = decltype(word);
      if constexpr (std::is_integral_v<Word>)
        reinterpret_cast<Word*>(to)[i] = static_cast<Word>(value);
    });
  }

  std::byte* to;
  std::int64_t value_bytes;
  std::uint64_t value;
};

}  // namespace

void write_runs(Stream stream, const Conversion& conversion, const RunsOnGpu& runs,
                std::int32_t* misfit) {
  if (runs.values == 0) return;
  const std::int64_t threads = runs.over_link ? kLinkThreads : kMaxThreads;
  const std::int64_t average = (runs.values + runs.count - 1) / runs.count;
  if (conversion.is_copy()) {
    const std::int64_t value_bytes = size_of(conversion.from);
    const auto lanes =
        static_cast<std::int64_t>((average * value_bytes + sizeof(Widest) - 1) / sizeof(Widest));
    return launch(stream, runs.count * lanes, CopyRuns{runs.runs, lanes, value_bytes}, threads);
  }
  dispatch_work(conversion.work, [&](auto work) {
    launch(stream, runs.count * average,
           ConvertRuns<decltype(work)>{runs.runs, average, conversion, misfit}, threads);
  });
}

void fill_values(Stream stream, std::byte* to, std::int64_t count, std::int64_t value_bytes,
                 std::uint64_t value) {
  launch(stream, count, FillValues{to, value_bytes, value});
}

}  // namespace stoker::kernels
