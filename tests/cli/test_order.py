import numpy as np
import pytest


@pytest.fixture
def hundred(work):
    return work.pipeline({"x": work.save("x", np.arange(100))}, size=64)


def test_sequential_keeps_or_drops_the_short_batch(work, ten):
    def batches(*settings):
        return [b["index"].tolist() for b in work.dump(ten, "--set=order=sequential", *settings)]

    assert batches() == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert batches("--set=batch.last=drop") == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_each_seed_and_epoch_has_its_own_permutation(work, hundred):
    orders = [
        work.ids(hundred, f"--set=seed={seed}", f"--epoch={epoch}")
        for seed in (0, 1)
        for epoch in (0, 1, 2)
    ]
    assert all(sorted(order) == list(range(100)) != order for order in orders)
    assert len(set(map(tuple, orders))) == len(orders)


def test_the_order_does_not_depend_on_the_batch_size(work, hundred):
    assert work.ids(hundred) == work.ids(hundred, "--set=batch.size=7")


@pytest.mark.parametrize(
    ("subset", "ids"),
    [
        (np.array([90, 3, 41], "int64"), [90, 3, 41]),
        (np.array([7, 99], "uint8"), [7, 99]),
        (np.arange(100) % 40 == 1, [1, 41, 81]),
    ],
)
def test_a_subset_is_ids_or_a_mask(work, hundred, subset, ids):
    setting = f"--set=order.subset={work.save('subset', subset)}"
    [batch] = work.dump(hundred, setting, "--set=order.mode=sequential")
    assert batch["index"].tolist() == batch["x"].tolist() == ids
    assert sorted(work.ids(hundred, setting)) == sorted(ids)


def test_splits_partition_the_records(work, hundred):
    bounds = [[0, 0.29], [0.29, 0.9], [0.9, 1]]
    parts = [work.ids(hundred, f"--set=order.subset.split={part}") for part in bounds]
    assert [len(part) for part in parts] == [29, 61, 10]
    assert sorted(np.concatenate(parts)) == list(range(100))
    assert sorted(parts[0]) != list(range(29))


def test_only_its_own_seed_changes_a_split(work, hundred):
    def part(*settings):
        return set(work.ids(hundred, "--set=order.subset.split=[0, 0.5]", *settings))

    assert part() == part("--set=seed=9", "--epoch=3", "--set=order.mode=sequential")
    assert part() != part("--set=order.subset.seed=9")
