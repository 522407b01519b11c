import numpy as np
import pytest
from reference import DTYPES, assert_epoch, convert

# None stands for an extent that varies from record to record.
SHAPES = {
    "stack": [(), (1,), (5,), (2, 3, 4), (0,)],
    "concat": [(None,), (None, 3)],
    "pad": [(None,), (None, 2, 3)],
    "pad2d": [(None, None), (None, None, 3)],
    "padimage": [(None, None), (3, None, None), (2, 3, None, None)],
}
PADDINGS = [
    {},
    {"fill": -7, "mask": True},
    {"side": "left", "mask": True, "fill": 1},
    {"multiple": 4, "mask": True},
    {"max_length": 3, "mask": True},
    {"max_length": 5, "multiple": 4, "side": "left", "mask": True},
    {"length": 9, "side": "left", "mask": True},
    {"max_length": 4, "length": 6},
]


def make_records(rng, shape, count=23):
    """Values from 1 to 99, so that none is mistaken for padding. Some records are empty."""
    shapes = [[rng.integers(8) if n is None else n for n in shape] for _ in range(count)]
    return [rng.integers(1, 100, extents, "int32") for extents in shapes]


def save(work, name, records, mode):
    if mode == "stack":
        return work.save(name, np.stack(records))
    return work.save_records(name, records)


@pytest.mark.parametrize("mode", SHAPES)
def test_every_dtype_and_rank_equals_numpy(work, rng, mode):
    fields, expected = {}, {}
    for number, shape in enumerate(SHAPES[mode]):
        records = make_records(rng, shape)
        for dtype in DTYPES:
            name = f"{dtype}_{number}"
            typed = [convert(record, dtype) for record in records]
            source = save(work, name, records if dtype == "bfloat16" else typed, mode)
            fields[name] = {"source": source, "dtype": dtype, "collate": mode}
            expected[name] = typed, {"mode": mode}
    assert_epoch(work.dump(work.pipeline(fields, size=12)), expected)


@pytest.mark.parametrize("dtype", ["int32", "float16"])
@pytest.mark.parametrize("mode", ["pad", "pad2d", "padimage"])
def test_padding_options_equal_numpy(work, rng, mode, dtype):
    fields, expected = {}, {}
    for number, shape in enumerate(SHAPES[mode]):
        records = make_records(rng, shape)
        source = work.save_records(f"x{number}", records)
        for variant, options in enumerate(PADDINGS):
            name, collate = f"x{number}_{variant}", {"mode": mode, **options}
            fields[name] = {"source": source, "dtype": dtype, "collate": collate}
            expected[name] = [record.astype(dtype) for record in records], collate
    assert_epoch(work.dump(work.pipeline(fields, size=11)), expected)


@pytest.mark.parametrize("by", ["offsets", "lengths", "shapes"])
def test_concat_cuts_to_max_length(work, rng, by):
    records = make_records(rng, (None, 2))
    collate = {"mode": "concat", "max_length": 3}
    field = {"source": work.save_records("x", records, by), "collate": collate}
    assert_epoch(work.dump(work.pipeline({"x": field})), {"x": (records, collate)})


@pytest.mark.parametrize("mode", ["concat", "pad"])
def test_a_batch_may_hold_only_empty_records(work, mode):
    records = [np.ones((length, 2), "int16") for length in (0, 0, 3, 0)]
    field = {"source": work.save_records("x", records, "offsets"), "collate": mode}
    batches = work.dump(work.pipeline({"x": field}, size=2, order="sequential"))
    assert batches[0]["x"].size == 0
    assert_epoch(batches, {"x": (records, {"mode": mode})})


def test_fill_is_exact_in_the_output_type(work):
    source = work.save_records("x", [np.ones(0, "uint8"), np.ones(1, "uint8")], "offsets")
    fills = {"int64": 2**53 + 1, "uint64": 2**64 - 1, "bool": True, "bfloat16": -2.5}
    fields = {
        dtype: {"source": source, "dtype": dtype, "collate": {"mode": "pad", "fill": fill}}
        for dtype, fill in fills.items()
    }
    [batch] = work.dump(work.pipeline(fields, order="sequential"))
    assert {dtype: batch[dtype][0, 0].item() for dtype in fills} == fills | {"bfloat16": 0xC020}


def test_files_are_identical_for_any_number_of_workers(work, rng):
    fields = {
        mode: {
            "source": save(work, mode, make_records(rng, shapes[1], count=300), mode),
            "collate": mode,
            "dtype": "bfloat16",
            "transforms": [{"normalize": {"mean": 3, "std": 7}}],
        }
        for mode, shapes in SHAPES.items()
    }
    # Batches this large are split among threads.
    fields["wide"] = work.save("wide", rng.integers(0, 256, (300, 40_000), "uint8"))
    pipeline = work.pipeline(fields, size=64, seed=5)

    def files(workers):
        work.call("dump", pipeline, "--out=out", "--epoch=1", f"--set=loader.workers={workers}")
        return {file.name: file.read_bytes() for file in (work.folder / "out").iterdir()}

    inline = files(0)
    assert len(inline) == 5
    assert [files(workers) == inline for workers in (1, 2, 8)] == [True] * 3
