"""Runs a workload's contenders in alternating rounds, and compares them."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from benchmarks.workload import (
    BenchmarkError,
    Building,
    Contender,
    Goals,
    Memory,
    Role,
    Turn,
    Workload,
)

# Long enough for OpenMP's threads to stop spinning.
PAUSE_SECONDS = 0.03


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        return Spread(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class Standing:
    role: Role
    name: str
    rates: list[float]
    rate: Spread
    ratio: Spread  # Stoker's rate over this one's, round by round
    against: str | None  # the variant of Stoker in that ratio, if it is one


@dataclass(frozen=True)
class Result:
    title: str
    standings: list[Standing]
    absent: dict[str, str]  # contender: reason
    best_peer: Standing | None
    memory: Memory | None
    building: Building | None
    goals: Goals
    met: dict[str, bool]  # without the goals that this run cannot judge


def run(workload: Workload, rounds: int) -> Result:
    turns: dict[Contender, list[Turn]] = {}
    absent: dict[Contender, str] = {}
    with ExitStack() as stack:
        for contender in workload.contenders:
            stack.callback(contender.runner.close)
            try:
                with _blaming(contender):
                    contender.runner.prepare(contender.check or workload.check)
                turns[contender] = []
            except ModuleNotFoundError as error:
                absent[contender] = f"{error.name} is not installed"

        for number in range(rounds):
            # Reversing every other round cancels a steady drift in the machine's speed.
            for contender in list(turns)[:: -1 if number % 2 else 1]:
                if number < (contender.max_rounds or rounds):
                    time.sleep(PAUSE_SECONDS)
                    with _blaming(contender):
                        turns[contender].append(contender.runner.turn())
    return _compare(workload, turns, absent, workload.building() if workload.building else None)


@contextmanager
def _blaming(contender: Contender) -> Iterator[None]:
    try:
        yield
    except BenchmarkError as error:
        raise BenchmarkError(f"{contender.name}: {error}") from error


def _compare(
    workload: Workload,
    turns: dict[Contender, list[Turn]],
    absent: dict[Contender, str],
    building: Building | None,
) -> Result:
    (ours,) = (turns[contender] for contender in turns if contender.role is Role.STOKER)
    standings = []
    for contender, theirs in turns.items():
        rates = [turn.rate for turn in theirs]
        variant = contender.against
        pairs = zip(turns[variant] if variant else ours, rates, strict=False)
        ratio = Spread.of([our.rate / rate for our, rate in pairs])
        against = variant.name if variant else None
        standings.append(
            Standing(contender.role, contender.name, rates, Spread.of(rates), ratio, against)
        )

    peers = [one for one in standings if one.role in (Role.PEER, Role.USUAL) and not one.against]
    best = max(peers, key=lambda peer: peer.rate.median, default=None)
    memory = max((turn.memory for turn in ours if turn.memory), key=lambda m: m.other, default=None)

    goals = workload.goals
    met = {}
    if best and all(contender.role is not Role.PEER for contender in absent):
        met["first"] = best.ratio.median >= goals.first
        met["final"] = best.ratio.median >= goals.final
    if memory and goals.memory:
        met["memory"] = memory.other <= goals.memory
    if building and goals.building:
        met["building"] = building.peak < goals.building * building.final
    reasons = {contender.name: reason for contender, reason in absent.items()}
    return Result(workload.title, standings, reasons, best, memory, building, goals, met)
