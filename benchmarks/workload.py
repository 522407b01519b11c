"""What a workload and its contenders are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from numpy.typing import NDArray

# Outputs under Stoker's names, as anything that NumPy can view.
Batch = Mapping[str, Any]
# Raises `BenchmarkError` if a batch is not what the workload asks for.
Check = Callable[[Batch], None]
Array = NDArray[Any]

# Each turn starts untimed, which uses up whatever was prefetched while others had theirs.
WARM_UP_SECONDS = 0.1
TURN_SECONDS = 0.4


class BenchmarkError(Exception):
    pass


class Role(StrEnum):
    STOKER = "stoker"  # the one that the goals are about
    VARIANT = "variant"  # Stoker with other settings
    PEER = "peer"  # what an expert would write with other tools
    USUAL = "usual"  # what most users write
    LIMIT = "limit"  # part of the work, which no loader can avoid


@dataclass(frozen=True)
class Memory:
    """Resident bytes, apart from the data."""

    slots: int
    other: int


@dataclass(frozen=True)
class Building:
    """Resident bytes, apart from mapped files, while a graph is built and afterwards."""

    peak: int
    final: int


@dataclass(frozen=True)
class Turn:
    rate: float  # records a second, or starts a second; more is always better
    memory: Memory | None = None


class Runner(Protocol):
    def prepare(self, check: Check) -> None:
        """Loads and checks. A peer that is not installed raises `ModuleNotFoundError`."""

    def turn(self) -> Turn:
        """Runs for one round, and leaves the CPUs idle."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Contender:
    role: Role
    name: str
    runner: Runner
    max_rounds: int | None = None  # for one whose turns take many seconds
    # For one whose batches have another form: their check, and the Stoker that makes the same.
    check: Check | None = None
    against: "Contender | None" = None


@dataclass(frozen=True)
class Goals:
    """Stoker's rate over the best peer's, and the bytes allowed apart from data and slots."""

    first: float
    final: float
    memory: int | None = 32 << 20
    building: float | None = None  # the peak must stay below this many times the final size


@dataclass(frozen=True)
class Workload:
    title: str
    goals: Goals
    check: Check
    contenders: Sequence[Contender]
    show_rate: Callable[[float], str] = lambda rate: f"{rate / 1e3:,.0f} k records/s"
    building: Callable[[], Building] | None = None
