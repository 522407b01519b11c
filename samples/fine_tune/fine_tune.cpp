// Turns questions and answers into tokens and a loss mask, once, and packs them into rows. Any
// tokenizer can take the place of this one, whose tokens are bytes.
//
//   fine_tune [FILE.jsonl]    with a "question" and an "answer" on each line

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include <stoker/stoker.hpp>
#include <stoker/tables.hpp>

namespace {

using stoker::DType;
using stoker::Tensor;
using Tensors = std::map<std::string, Tensor>;

/// The two tokens that are no bytes.
constexpr std::uint16_t kAnswerStarts = 256;
constexpr std::uint16_t kAnswerEnds = 257;

/// The model should learn the answer and where it ends, but not the question.
Tensors chat(const Tensors& record) {
  const std::span question = record.at("question").view<const std::uint8_t>();
  const std::span answer = record.at("answer").view<const std::uint8_t>();
  const std::int64_t prompt = std::ssize(question) + 1;
  const std::int64_t length = prompt + std::ssize(answer) + 1;

  const Tensor tokens = Tensor::empty({length}, DType::uint16);
  const std::span ids = tokens.view<std::uint16_t>();
  *std::ranges::copy(question, ids.begin()).out = kAnswerStarts;
  *std::ranges::copy(answer, ids.begin() + prompt).out = kAnswerEnds;

  const Tensor mask = Tensor::empty({length}, DType::uint8);
  std::ranges::fill(mask.view<std::uint8_t>().first(prompt), 0);
  std::ranges::fill(mask.view<std::uint8_t>().subspan(prompt), 1);
  return {{"tokens", tokens}, {"mask", mask}};
}

}  // namespace

int main(int argc, char** argv) try {
  stoker::Options options;
  stoker::add_tables(options.registry);
  // The results stay in the cache until the file changes, or this version does.
  options.registry.add_function("chat", 1, [](const stoker::Setting&) { return chat; });

  if (argc > 1) {
    const nlohmann::json file = std::filesystem::absolute(argv[1]).string();
    for (const char* input : {"tokens.source.inputs.question", "tokens.source.inputs.answer",
                              "mask.source.inputs.question", "mask.source.inputs.answer"}) {
      options.overrides.push_back(std::string("fields.") + input + ".path=" + file.dump());
    }
  }

  std::int64_t rows = 0;
  std::int64_t tokens = 0;
  std::int64_t labels = 0;
  for (const stoker::Batch& batch : stoker::open(SAMPLE_DIR "/fine_tune.json", options)) {
    rows += batch["tokens"].shape()[0];
    tokens += std::ranges::count_if(batch["tokens.segments"].view<const std::int64_t>(),
                                    [](std::int64_t segment) { return segment != 0; });
    labels += std::ranges::count_if(batch["tokens.labels"].view<const std::int64_t>(),
                                    [](std::int64_t label) { return label != -100; });
  }
  std::cout << "rows: " << rows << ", tokens: " << tokens << ", labels: " << labels << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
