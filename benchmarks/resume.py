"""R1: the wait for the first batch after restoring at 90% of an epoch of 100M records."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.consumer import PROGRAM, Consumer, Pipeline, memory_of_opening
from benchmarks.data import BUILD, cached
from benchmarks.workload import Array
from benchmarks.workloads.sequences import generate_offsets

RECORDS = 100_000_000
ROW = 2048
MEMORY_GOAL = 256 << 20


@dataclass(frozen=True)
class Restoring:
    case: str
    seconds: list[float]
    goal_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        median = statistics.median(self.seconds)
        met = median <= self.goal_seconds and self.peak_bytes < MEMORY_GOAL
        return (
            f"  {self.case:<28}{1e3 * median:>8,.1f} ms"
            f" ({1e3 * min(self.seconds):,.1f} to {1e3 * max(self.seconds):,.1f}),"
            f" {self.peak_bytes / 2**20:.1f} MiB;"
            f" goal {1e3 * self.goal_seconds:,.0f} ms in {MEMORY_GOAL >> 20} MiB"
            f" {'met' if met else 'MISSED'}"
        )


def _offsets() -> Array:
    """W3's lengths, over and over."""
    return np.concatenate([[0], np.resize(np.diff(generate_offsets()), RECORDS).cumsum()])


def _save_state(pipeline: Pipeline, state: Path, *arguments: str) -> None:
    file = state.with_name("pipeline.json")
    file.write_text(json.dumps(pipeline))
    dump = [BUILD / "release/bin/stoker", "dump", file, "--out", state.with_name("batches")]
    command = [*map(str, dump), "--steps", "0", "--save-state", str(state), *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _measure(case: str, pipeline: Pipeline, state: Path, goal: float, rounds: int) -> Restoring:
    command = [str(PROGRAM), "--resume", str(state)]
    seconds = []
    for _ in range(rounds):
        with closing(Consumer(pipeline, command)) as consumer:
            seconds.append(consumer.seconds_to_first_batch)
    return Restoring(case, seconds, goal, memory_of_opening(pipeline, command).peak)


def run(rounds: int) -> Iterator[Restoring]:
    offsets_path, offsets = cached("resume-offsets", _offsets)
    tokens = int(offsets[-1])
    del offsets
    with tempfile.TemporaryDirectory() as folder:
        # The tokens are a sparse file of zeros, since a restore reads only one batch of them.
        tokens_path, state = f"{folder}/tokens.npy", Path(folder, "state.json")
        np.lib.format.open_memmap(tokens_path, "w+", np.uint8, (tokens,))
        source = {"path": tokens_path, "offsets": offsets_path}

        def at_nine_tenths(pipeline: Pipeline, units: int) -> Pipeline:
            _save_state(pipeline, state)
            position = {"position": units * 9 // 10}
            state.write_text(json.dumps(json.loads(state.read_text()) | position))
            return pipeline

        fixed = {"fields": {"x": {"source": source, "collate": "pad"}}, "batch": {"size": 64}}
        yield _measure("fixed size", at_nine_tenths(fixed, RECORDS), state, 0.05, rounds)

        packed = {
            "fields": {"x": {"source": source}},
            "batch": {"pack": "x", "length": ROW, "rows": 8},
        }
        at_nine_tenths(packed, tokens // ROW)
        yield _measure("packed, without its hint", packed, state, 5, min(rounds, 3))
        _save_state(packed, state, "--resume", str(state))
        yield _measure("packed", packed, state, 5, rounds)
