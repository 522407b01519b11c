#include "tests/device/counters.hpp"

std::optional<stoker::test::Counters> stoker::test::counters() { return std::nullopt; }
