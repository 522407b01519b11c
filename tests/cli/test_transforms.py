import numpy as np
import pytest
from reference import DTYPES, FLOATS, INTEGERS, assert_epoch, convert

# NumPy has no bfloat16 to store.
STORED = [dtype for dtype in DTYPES if dtype != "bfloat16"]
# An odd width gives each record both whole vectors and a remainder.
WIDTH = 67


def whole_range(dtype):
    """The span in which a type has every whole number."""
    if dtype in INTEGERS:
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (
        (0, 1) if dtype == "bool" else (-(2 ** np.finfo(dtype).nmant), 2 ** np.finfo(dtype).nmant)
    )


def values_that_fit(rng, stored, output):
    shape = (3, WIDTH)
    if stored in FLOATS and output not in INTEGERS:
        values = rng.normal(size=shape) * 10.0 ** rng.integers(-9, 6, shape)
        values[0, :5] = 0.0, -0.0, np.inf, -np.inf, 1e-40
        return convert(values, stored)
    low, high = whole_range(stored)
    if output in INTEGERS:
        low, high = max(low, np.iinfo(output).min), min(high, np.iinfo(output).max)
    values = rng.integers(low, high, shape, "int64" if low < 0 else "uint64", endpoint=True)
    values >>= rng.integers(0, high.bit_length(), shape, values.dtype)
    values[0, :3] = low, high, 0
    return values.astype(stored)


def assert_fields(work, cases):
    """`cases` maps each name to the stored array, the field's keys and the expected array."""
    fields = {name: {"source": work.save(name, x), **keys} for name, (x, keys, _) in cases.items()}
    expected = {name: (y, {}) for name, (_, _, y) in cases.items()}
    assert_epoch(work.dump(work.pipeline(fields)), expected)


@pytest.mark.parametrize("stored", STORED)
def test_conversion_to_every_dtype_equals_numpy(work, rng, stored):
    inputs = {output: values_that_fit(rng, stored, output) for output in DTYPES}
    assert_fields(work, {to: (x, {"dtype": to}, convert(x, to)) for to, x in inputs.items()})


@pytest.mark.parametrize("stored", ["float32", "float64"])
@pytest.mark.parametrize("output", ["float16", "bfloat16"])
def test_narrowing_rounds_to_nearest_even(work, stored, output):
    # Neighbouring values of the output type: subnormal ones, some around 1, and the largest.
    one, infinity = (0x3C00, 0x7C00) if output == "float16" else (0x3F80, 0x7F80)
    bits = np.r_[0:40, one - 20 : one + 20, infinity - 20 : infinity].astype("uint32")
    below = bits.astype("uint16").view(output) if output == "float16" else (bits << 16).view("f4")
    step = np.spacing(below[:-1]).astype("float64") * (1 if output == "float16" else 2**16)
    ties = (below + np.r_[step, step[-1]] / 2).astype(stored)
    x = np.stack([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), -ties])

    even = bits + bits % 2
    y = np.stack([bits, even, bits + 1, even | 0x8000]).astype("uint16")
    y = y.view(output) if output == "float16" else y
    assert_fields(work, {"x": (x, {"dtype": output}, y)})


def test_nan_stays_nan_and_counts_as_true(work):
    # The first two have their whole payload in the bits that narrowing drops.
    bits = np.resize(np.array([0x7F800001, 0xFF800001, 0x7FFFFFFF], "uint32"), (1, WIDTH))
    source = work.save("x", bits.view("float32"))
    fields = {to: {"source": source, "dtype": to} for to in ["bool", *FLOATS]}
    [batch] = work.dump(work.pipeline(fields))
    batch["bfloat16"] = (batch["bfloat16"].astype("uint32") << 16).view("float32")
    assert batch["bool"].all()
    assert all(np.isnan(batch[to]).all() for to in FLOATS)


@pytest.mark.parametrize("stored", STORED)
def test_arithmetic_is_in_the_listed_order_and_the_stated_precision(work, rng, stored):
    x = (rng.random((3, WIDTH)) * 120).astype(stored)
    transforms = [{"scale": 0.1}, {"normalize": {"mean": 0.3, "std": 0.7}}, {"scale": {"by": -3}}]
    cases = {}
    for output in FLOATS:
        real = np.float64 if "float64" in (stored, output) else np.float32
        y = (x.astype(real) * real(0.1) - real(0.3)) / real(0.7) * real(-3)
        cases[output] = x, {"dtype": output, "transforms": transforms}, convert(y, output)
    assert_fields(work, cases)


def per_channel(rng, records, axis):
    """Transforms with a value for each position along `axis`, and the records after them."""
    by, mean, std = rng.uniform(0.5, 2, (3, records[0].shape[axis]))
    transforms = [
        {"scale": {"by": by.tolist(), "axis": axis}},
        {"normalize": {"mean": mean.tolist(), "std": std.tolist(), "axis": axis}},
    ]
    by, mean, std = np.float32([by, mean, std])
    results = [np.moveaxis((np.moveaxis(r, axis, -1) * by - mean) / std, -1, axis) for r in records]
    return {"dtype": "float32", "transforms": transforms}, results


def test_channels_lie_on_any_axis_of_the_record(work, rng):
    x = rng.integers(0, 256, (6, 3, 5, WIDTH), "uint8")
    assert_fields(work, {f"x{axis + 3}": (x, *per_channel(rng, x, axis)) for axis in range(-3, 3)})


def test_the_default_axis_is_the_first_and_a_number_serves_all_channels(work, rng):
    x = rng.random((5, 2, 2), "float32")
    keys = {"transforms": [{"normalize": {"mean": [1, 2], "std": 4}}]}
    assert_fields(work, {"x": (x, keys, (x - np.float32([[1], [2]])) / 4)})


@pytest.mark.parametrize(
    ("mode", "shape", "axis"),
    [
        ("concat", (None, 5), 1),
        ("pad", (None, 3, 5), 1),
        ("pad", (None, 3, 5), -1),
        ("pad", (6, 2), 0),
        ("pad2d", (None, None, 3), -1),
        ("pad2d", (None, 6, 2), 1),
        ("padimage", (3, None, None), 0),
        ("padimage", (2, 3, None, None), 1),
        ("padimage", (2, 6, None), -2),
        ("padimage", (2, None, 6), -1),
    ],
)
def test_channels_survive_cutting_and_padding_stays_untransformed(work, rng, mode, shape, axis):
    shapes = [[n or rng.integers(9) for n in shape] for _ in range(14)]
    records = [rng.integers(0, 256, extents, "uint8") for extents in shapes]
    source = work.save_records("x", records)
    keys, results = per_channel(rng, records, axis)
    padding = {} if mode == "concat" else {"fill": -1, "side": "left", "multiple": 3}
    collates = {"whole": {"mode": mode, **padding}, "cut": {"mode": mode, "max_length": 4}}
    fields = {name: {"source": source, "collate": c, **keys} for name, c in collates.items()}
    expected = {name: (results, collate) for name, collate in collates.items()}
    assert_epoch(work.dump(work.pipeline(fields, size=7)), expected)


@pytest.mark.parametrize("column", [1, WIDTH - 1])
@pytest.mark.parametrize(
    ("stored", "value", "keys"),
    [
        ("float32", 0.5, {"dtype": "int32"}),
        ("float16", np.nan, {"dtype": "int64"}),
        ("float64", np.inf, {"dtype": "uint8"}),
        ("float32", 2.0**31, {"dtype": "int32"}),
        ("float64", 2.0**63, {"dtype": "int64"}),
        ("float64", 2.0**64, {"dtype": "uint64"}),
        ("int16", 256, {"dtype": "uint8"}),
        ("int64", -1, {"dtype": "uint64"}),
        ("uint64", 2**63, {"dtype": "int64"}),
        ("uint8", 128, {"transforms": [{"scale": 2}]}),
    ],
)
def test_a_value_that_an_integer_type_cannot_hold_is_an_error(work, stored, value, keys, column):
    x = np.zeros((9, WIDTH), stored)
    x[6, column] = value
    pipeline = work.pipeline({"pixels": {"source": work.save("x", x), **keys}})
    message = work.error(1, "run", pipeline)
    for part in ("pixels", "record 6", keys.get("dtype", stored)):
        assert part in message
