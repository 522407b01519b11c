"""W1: large batches of shuffled rows, as for node features or embeddings."""

from collections.abc import Iterator

import numpy as np

from benchmarks.checks import shuffled_batch_of
from benchmarks.consumer import Pipeline, StokerRate
from benchmarks.data import cached
from benchmarks.limit import sequential_copy
from benchmarks.peers import CPUS, PeerRate, load_torch, shuffled_ids
from benchmarks.workload import Array, Batch, Contender, Goals, Role, Workload

BATCH = 100_000


def workload(records: int, width: int, dtype: str, goals: Goals) -> Workload:
    def generate() -> Array:
        values = np.random.default_rng(1).random((records, width), np.float32)
        return values.astype(dtype, copy=False)

    path, rows = cached(f"rows-{records}x{width}-{dtype}", generate)

    def pipeline(preload: bool) -> Pipeline:
        return {
            "fields": {"x": {"source": {"path": path, "preload": preload}}},
            "batch": {"size": BATCH},
        }

    def index_select(reuse: bool) -> Iterator[Batch]:
        torch = load_torch()
        source = torch.from_numpy(rows)
        # From NumPy, because torch's own memory has no huge pages.
        out = torch.from_numpy(np.empty((BATCH, width), dtype)) if reuse else None
        for ids in shuffled_ids(records, BATCH):
            yield {"index": ids, "x": torch.index_select(source, 0, torch.from_numpy(ids), out=out)}

    def take() -> Iterator[Batch]:
        out = np.empty((BATCH, width), dtype)
        for ids in shuffled_ids(records, BATCH):
            # The default mode fills a temporary array first.
            yield {"index": ids, "x": rows.take(ids, 0, out, mode="clip")}

    return Workload(
        f"{BATCH:,} shuffled rows a batch from {records:,} x {width} {dtype}",
        goals,
        shuffled_batch_of(BATCH, records, lambda ids: {"x": rows[ids]}),
        [
            Contender(Role.STOKER, "Stoker, preloaded", StokerRate(pipeline(True), rows.nbytes)),
            Contender(Role.PEER, "torch.index_select(out=)", PeerRate(lambda: index_select(True))),
            Contender(Role.PEER, "numpy.take(out=) on threads", PeerRate(take, CPUS)),
            Contender(Role.USUAL, "torch.index_select", PeerRate(lambda: index_select(False))),
            Contender(Role.VARIANT, "Stoker, mapped", StokerRate(pipeline(False))),
            sequential_copy(rows, records, BATCH),
        ],
        show_rate=lambda rate: f"{rate * rows[0].nbytes / 1e9:.2f} GB/s",
    )
