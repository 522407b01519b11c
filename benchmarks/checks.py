"""Whether a contender delivers the batches that it is timed on."""

from collections.abc import Callable

import numpy as np

from benchmarks.workload import Array, Batch, BenchmarkError, Check


def shuffled_batch_of(size: int, records: int, expect: Callable[[Array], Batch]) -> Check:
    """Wants `size` distinct ids from all over the data, and exactly `expect(ids)` with them."""

    def check(batch: Batch) -> None:
        ids = np.asarray(batch["index"])
        if ids.shape != (size,) or len(np.unique(ids)) != size:
            raise BenchmarkError(f"the batch does not hold {size} distinct records")
        if np.ptp(ids) < records // 2 or np.all(np.diff(ids) > 0):
            raise BenchmarkError("the batch is not shuffled")
        for name, expected in expect(ids).items():
            actual = np.asarray(batch[name])
            if actual.dtype != expected.dtype or not np.array_equal(actual, expected):
                raise BenchmarkError(f'the output "{name}" is wrong')

    return check
