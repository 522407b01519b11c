"""W5: the wait for the first shuffled batch of a very large data set."""

from typing import Any

import numpy as np

from benchmarks.checks import shuffled_batch_of
from benchmarks.consumer import StokerStart
from benchmarks.data import cached
from benchmarks.peers import PeerStart
from benchmarks.workload import Batch, Contender, Goals, Role, Workload

RECORDS = 100_000_000
BATCH = 256


def workload(goals: Goals) -> Workload:
    path, values = cached(
        "start-bytes", lambda: np.random.default_rng(5).integers(0, 256, RECORDS, np.uint8)
    )
    pipeline = {"fields": {"x": path}, "batch": {"size": BATCH}}

    def randperm(torch: Any) -> Batch:
        # From NumPy, because torch's own memory has no huge pages.
        order = torch.from_numpy(np.empty(RECORDS, np.int32))
        ids = torch.randperm(RECORDS, out=order)[:BATCH].numpy()
        return {"index": ids, "x": values[ids]}

    def data_loader(torch: Any) -> Batch:
        batches = iter(torch.utils.data.DataLoader(range(RECORDS), BATCH, shuffle=True))
        ids = next(batches).numpy()
        # Freeing the sampler's list takes seconds, which are no part of the wait.
        return {"index": ids, "x": values[ids], "unfreed": batches}

    return Workload(
        f"from opening {RECORDS:,} records to the first shuffled batch of {BATCH}",
        goals,
        shuffled_batch_of(BATCH, RECORDS, lambda ids: {"x": values[ids]}),
        [
            Contender(Role.STOKER, "Stoker, mapped", StokerStart(pipeline)),
            Contender(Role.PEER, "torch.randperm, int32", PeerStart(randperm), max_rounds=3),
            Contender(Role.USUAL, "DataLoader", PeerStart(data_loader), max_rounds=1),
        ],
        show_rate=lambda rate: f"{1e3 / rate:,.2f} ms",
    )
