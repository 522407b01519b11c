"""G2 and G3: rows fetched on a GPU and to a GPU, beside torch and bare copies.

It needs only the standard library and stoker_fetch in its folder. Without a torch that has CUDA,
the ratios to torch are reported as absent.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SHAPES = {
    "W1a": (2_400_000, 100, "float32"),
    "W1b": (8_000_000, 16, "float32"),
    "W1c": (1_000_000, 768, "float16"),
}
VALUE_BYTES = {"float32": 4, "float16": 2}
BATCH = 100_000
ROUNDS = 7
INDEX_SETS = 16
STEPS = 3 * INDEX_SETS
OURS = ["device", "device, blocking", "device copy", "UVA", "CPU gather", "link"]

# The measurement, a contender, what it is compared with, the goal, and the shapes that have it.
RATIOS = [
    ("G2", "device", "torch on the device", 1.1, set(SHAPES)),
    ("G2", "device, blocking", "torch on the device", 0, set()),
    ("G2", "device", "device copy", 0.8, {"W1c"}),
    ("G3", "better route", "torch from the host", 2, set(SHAPES)),
    ("G3", "better route", "link", 0.8, {"W1c"}),
]

# Gives the seconds for one batch.
Timer = Callable[[], float]


def torch_timers(rows: int, width: int, dtype: str, batch: int) -> dict[str, Timer]:
    try:
        import torch
    except ImportError:
        return {}
    if not torch.cuda.is_available():
        return {}

    on_gpu = torch.rand(rows, width, dtype=getattr(torch, dtype), device="cuda")
    on_host = on_gpu.cpu()
    host_ids = [torch.randint(rows, (batch,)) for _ in range(INDEX_SETS)]
    gpu_ids = [ids.cuda() for ids in host_ids]

    def on_device(step: int) -> Any:
        return torch.index_select(on_gpu, 0, gpu_ids[step % INDEX_SETS])

    def from_host(step: int) -> Any:
        gathered = torch.index_select(on_host, 0, host_ids[step % INDEX_SETS])
        return gathered.pin_memory().to("cuda", non_blocking=True)

    def seconds(step: Callable[[int], Any]) -> float:
        def run(steps: int) -> float:
            for number in range(steps):
                step(number)
            torch.cuda.synchronize()
            return time.perf_counter()

        start = run(INDEX_SETS)
        return (run(STEPS) - start) / STEPS

    if not torch.equal(on_device(0), from_host(0)):
        sys.exit("torch's two routes give different rows")
    return {
        "torch on the device": partial(seconds, on_device),
        "torch from the host": partial(seconds, from_host),
    }


def measure(rows: int, width: int, dtype: str, batch: int) -> dict[str, list[float]]:
    """Each contender's GB/s in each round. They take turns, so that a round's figures compare."""
    row_bytes = width * VALUE_BYTES[dtype]
    # For the program alone: torch must not load the staged libraries.
    libraries = filter(None, [str(HERE / "lib"), os.environ.get("LD_LIBRARY_PATH")])
    with subprocess.Popen(
        [HERE / "stoker_fetch", str(rows), str(row_bytes), str(batch)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"LD_LIBRARY_PATH": ":".join(libraries)},
    ) as program:

        def answer() -> str:
            assert program.stdout
            return program.stdout.readline() or sys.exit("stoker_fetch failed")

        def ask(name: str) -> float:
            print(name, file=program.stdin, flush=True)
            return float(answer())

        answer()
        timers: dict[str, Timer] = {name: partial(ask, name) for name in OURS}
        timers |= torch_timers(rows, width, dtype, batch)
        rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: [batch * row_bytes / times[name] / 1e9 for times in rounds] for name in timers}


def summary(rounds: list[float]) -> str:
    return f"{statistics.median(rounds):8.2f}  ({min(rounds):.2f} to {max(rounds):.2f})"


def report(shape: str, rates: dict[str, list[float]]) -> None:
    for name, rounds in rates.items():
        print(f"  {name + ', GB/s':<44}{summary(rounds)}")
    rates["better route"] = max(rates["UVA"], rates["CPU gather"], key=statistics.median)
    for label, ours, other, goal, shapes in RATIOS:
        result = "  absent"
        if other in rates:
            result = summary([a / b for a, b in zip(rates[ours], rates[other], strict=True)])
        aim = f"  goal: at least {goal}" if shape in shapes else ""
        print(f"  {f'{label} {ours} / {other}':<44}{result}{aim}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=1, help="divide rows and batch by this")
    shrink = parser.parse_args().shrink
    for shape, (all_rows, width, dtype) in SHAPES.items():
        rows, batch = all_rows // shrink, BATCH // shrink
        print(
            f"G2, G3 on {shape}: {batch:,} rows a batch from {rows:,} x {width} {dtype}; "
            f"median and range of {ROUNDS} rounds",
            flush=True,
        )
        report(shape, measure(rows, width, dtype, batch))


if __name__ == "__main__":
    main()
