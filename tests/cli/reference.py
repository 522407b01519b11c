"""What a pipeline should give, computed with NumPy alone."""

from fractions import Fraction

import numpy as np

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def bfloat16_bits(value):
    """Rounds once, in exact arithmetic: by way of float32, some values would round twice."""
    if np.isfinite(float(value)) and value != 0:
        exact = abs(Fraction(value))
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        spacing = Fraction(2) ** (max(exponent, -126) - 7)
        value = np.copysign(float(round(exact / spacing) * spacing), float(value))
    return np.float32(value).view("uint32") >> 16


def convert(array, dtype):
    """As `astype`, with bfloat16 as the uint16 bits that `stoker dump` writes."""
    with np.errstate(over="ignore"):
        if dtype != "bfloat16":
            return array.astype(dtype)
        bits = [bfloat16_bits(value) for value in array.ravel().tolist()]
    return np.array(bits, "uint16").reshape(array.shape)


def pad(records, axes, fill=0, side="right", multiple=1, max_length=None, length=None):
    """Returns the values, the lengths along `axes` and the mask."""
    for axis in axes:
        records = [r.take(np.arange(r.shape[axis])[:max_length], axis) for r in records]
    lengths = np.array([[r.shape[axis] for axis in axes] for r in records], "int64")
    target = np.full(len(axes), length) if length else -(-lengths.max(0) // multiple) * multiple

    def extend(array, along, value):
        widths = [(0, 0)] * array.ndim
        for axis, extent in zip(along, target, strict=True):
            missing = extent - array.shape[axis]
            widths[axis] = (0, missing) if side == "right" else (missing, 0)
        return np.pad(array, widths, constant_values=value)

    values = np.stack([extend(record, axes, fill) for record in records])
    mask = np.stack([extend(np.ones(shape, bool), range(len(axes)), False) for shape in lengths])
    return values, lengths[:, 0] if len(axes) == 1 else lengths, mask


def collate(name, records, mode="stack", mask=False, **options):
    """The outputs of one field, by name."""
    if mode == "stack":
        return {name: np.stack(records)}
    if mode == "concat":
        records = [record[: options.get("max_length")] for record in records]
        lengths = np.array([len(record) for record in records], "int64")
        return {
            name: np.concatenate(records),
            f"{name}.lengths": lengths,
            f"{name}.offsets": np.cumsum([0, *lengths]),
        }
    axes = {"pad": [0], "pad2d": [0, 1], "padimage": [-2, -1]}[mode]
    values, lengths, on_data = pad(records, axes, **options)
    return {name: values, f"{name}.lengths": lengths} | ({f"{name}.mask": on_data} if mask else {})


def assert_epoch(batches, fields):
    """`fields` maps each name to its records and collate options. Compares bit for bit."""
    for records, _ in fields.values():
        assert sorted(np.concatenate([b["index"] for b in batches])) == list(range(len(records)))
    for batch in batches:
        expected = {"index": batch["index"].astype("int64")}
        for name, (records, options) in fields.items():
            expected |= collate(name, [records[id_] for id_ in batch["index"]], **options)
        assert batch.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_array_equal(batch[name], array, err_msg=name, strict=True)
            assert batch[name].tobytes() == array.tobytes(), name
