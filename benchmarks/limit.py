"""The rate at which the records' stored bytes can be copied in order."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from benchmarks.peers import CPUS, PeerRate
from benchmarks.workload import Array, Batch, Check, Contender, Role

BYTES_PER_CALL = 16 << 20


class _Unchecked(PeerRate):
    def prepare(self, check: Check) -> None:
        """A copy is not a batch, so there is nothing to compare it with."""
        super().prepare(lambda _: None)


def sequential_copy(data: Array, records: int, batch_size: int) -> Contender:
    """Each CPU copies its share of each batch's bytes into a buffer that it reuses."""
    share = max(batch_size // CPUS, 1)
    share_bytes = data.nbytes * share // records
    parts = iter(np.array_split(data.reshape(-1).view(np.uint8), CPUS))

    def stream() -> Iterator[Batch]:
        part = next(parts)
        shares = part[: len(part) - len(part) % share_bytes].view(f"V{share_bytes}")
        # Many batches go into the same buffer in one call, so that Python's own time vanishes.
        batches = min(max(BYTES_PER_CALL // share_bytes, 1), len(shares))
        out = as_strided(shares[:1].copy(), (batches,), (0,))
        blocks = shares[: len(shares) - len(shares) % batches].reshape(-1, batches)
        for block in itertools.cycle(blocks):
            np.copyto(out, block)
            yield {"index": range(batches * share)}

    return Contender(Role.LIMIT, "sequential copy", _Unchecked(stream, CPUS))
