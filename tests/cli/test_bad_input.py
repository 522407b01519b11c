import numpy as np
import pytest


def assert_refused(work, pipeline, status, *parts):
    message = work.error(status, "run", pipeline)
    assert [part for part in parts if part not in message] == [], message


@pytest.mark.parametrize("kept", [0, 3, 9, 50, 128, -1])
def test_a_truncated_npy_is_refused(work, ten, kept):
    file = work.folder / "x.npy"
    file.write_bytes(file.read_bytes()[:kept])
    assert_refused(work, ten, 1, "fields.x", "x.npy")


def test_a_truncated_npz_is_refused(work):
    file = work.folder / "x.npz"
    np.savez(file, a=np.arange(100))
    file.write_bytes(file.read_bytes()[:500])
    assert_refused(
        work, work.pipeline({"x": {"source": {"path": "x.npz", "column": "a"}}}), 1, "x.npz"
    )


def test_a_missing_file_is_named(work):
    assert_refused(work, work.pipeline({"x": "absent.npy"}), 1, "fields.x", "absent.npy")


def test_an_object_array_is_refused(work):
    source = work.save("x", np.array([[1], [2, 3]], object))
    assert_refused(work, work.pipeline({"x": source}), 1, "x.npy", "object")


@pytest.mark.parametrize(
    ("key", "cuts", "culprit"),
    [
        ("offsets", [0, 77, 44, 100], "44"),
        ("offsets", [0, 50, 101], "101"),
        ("offsets", [-3, 50, 100], "-3"),
        ("lengths", [60, -10, 50], "-10"),
        ("lengths", [60, 41], "100"),
        ("shapes", [[5, 10], [2**40, 2**40]], str(2**40)),
    ],
)
def test_cuts_that_decrease_or_overrun_are_refused(work, key, cuts, culprit):
    source = {"path": work.save("x", np.zeros(100)), key: work.save("cuts", cuts)}
    pipeline = work.pipeline({"x": {"source": source, "collate": "concat"}})
    assert_refused(work, pipeline, 1, "fields.x", "cuts.npy", culprit)


@pytest.mark.parametrize("id_", [-1, 10, 2**40])
def test_an_id_out_of_range_is_refused(work, id_):
    order = {"subset": work.save("ids", [2, id_])}
    pipeline = work.pipeline({"x": work.save("x", np.zeros(10))}, order=order)
    assert_refused(work, pipeline, 1, "order.subset", str(id_))


def test_fields_of_different_lengths_are_refused_with_each_length(work):
    fields = {"image": work.save("a", np.zeros(17)), "label": work.save("b", np.zeros(23))}
    assert_refused(work, work.pipeline(fields), 1, "image", "17", "label", "23")


def test_records_that_cannot_be_stacked_are_both_named(work):
    source = work.save_records("x", [np.zeros(n) for n in (12, 12, 12, 7)], "offsets")
    pipeline = work.pipeline({"x": {"source": source}}, order="sequential")
    assert_refused(work, pipeline, 1, "fields.x", "record 0", "record 3", '"pad"')


@pytest.mark.parametrize(
    ("setting", "parts"),
    [
        ("loader.wrokers=2", ["pipeline.json", "loader.wrokers", 'mean "workers"']),
        ("fields.x.dtype=float", ["fields.x.dtype", '"float32"']),
        ("fields.x.collate=padd", ["fields.x.collate", 'mean "pad"']),
        ('fields.x.transforms=[{"normalise": {}}]', ["transforms[0]", 'mean "normalize"']),
        ('fields.x.transforms=[{"normalize": {"mean": 0, "std": 0}}]', ["normalize.std"]),
        ("batch.size=0", ["batch.size", "0"]),
        ("batch.size=many", ["batch.size", '"many"']),
        ("order.subset.split=[0.9, 0.1]", ["order.subset.split"]),
    ],
)
def test_a_wrong_setting_is_named_with_its_place(work, ten, setting, parts):
    message = work.error(2, "run", ten, "--set", setting)
    assert [part for part in parts if part not in message] == [], message


@pytest.mark.parametrize(
    ("text", "part"),
    [
        pytest.param("[" * 10_000 + "]" * 10_000, "nested", id="deep lists"),
        pytest.param('{"a":' * 10_000 + "1" + "}" * 10_000, "nested", id="deep objects"),
        ('{"batch": {"size": 1, "size": 2}}', "batch.size"),
        ('{"seed": 1,\n"fields": }', "line 2"),
        ("", "not valid JSON"),
        ("[]", "expected an object"),
    ],
)
def test_malformed_json_is_refused(work, text, part):
    (work.folder / "bad.json").write_text(text)
    assert_refused(work, "bad.json", 2, "bad.json", part)
