#include <stoker/state.hpp>

#include "tests/fuzz/fuzz.hpp"

using stoker::State;

void parse(std::string_view input) {
  const State state = State::parse(input);
  require(state.epoch() >= 0 && state.position() >= 0);
  try {
    require(State::parse(state.json()) == state);
  } catch (const stoker::Error&) {
    require(false);
  }
}
