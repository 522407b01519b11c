import contextlib
import os
import pty
import re

import numpy as np
import pytest


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.mark.parametrize(
    ("limits", "batches", "records"),
    [
        ([], 3, 10),
        (["--epochs=3"], 9, 30),
        (["--steps=2"], 2, 8),
        (["--steps=0"], 0, 0),
        (["--steps=010"], 10, 34),
        (["--epochs=2", "--steps=100"], 6, 20),
    ],
)
def test_run_counts_up_to_the_first_limit(work, ten, limits, batches, records):
    report = work.report("run", ten, *limits)
    assert (report["batches"], report["records"]) == (batches, records)
    assert report["bytes"] == records * (3 * 4 + 8)
    assert report["open_seconds"] > 0


def test_time_spent_on_steps_is_not_waiting(work, ten):
    report = work.report("run", ten, "--step-ms=10.5")
    assert 0 < report["wait_seconds"] <= report["seconds"] - 3 * 0.0105


def test_run_reports_in_words_and_draws_no_bar_into_a_pipe(work, ten):
    result = work.call("run", ten)
    assert re.match(r"records +10 +\d+/s\n", result.stdout)
    assert "waiting for data" in result.stdout
    assert result.stderr == ""


def test_run_draws_a_bar_on_a_terminal_and_erases_it(work, ten):
    screen, terminal = pty.openpty()
    work.call("run", ten, "--epochs=2", "--set=batch.size=5", stderr=terminal)
    os.close(terminal)
    drawn = b""
    # Linux reports the end of a terminal's output as an error.
    with contextlib.suppress(OSError):
        while chunk := os.read(screen, 4096):
            drawn += chunk
    os.close(screen)
    assert re.match(rb"\r\x1b\[K\[#{6} {18}\]  25%  epoch 0", drawn)
    assert drawn.endswith(b"\r\x1b[K")


def test_dump_numbers_its_files_and_stops_with_the_epoch(work, ten):
    report = work.report("dump", ten, "--out=new/folder", "--steps=50")
    assert names(work.folder / "new/folder") == ["000000.npz", "000001.npz", "000002.npz"]
    assert (report["batches"], report["records"]) == (3, 10)


@pytest.mark.parametrize("steps", [0, 1])
def test_dump_replaces_a_longer_dump_and_nothing_else(work, ten, steps):
    work.dump(ten)
    others = ["1.npz", "labels.npz", "notes.txt"]
    for name in others:
        (work.folder / "out" / name).touch()
    assert work.report("dump", ten, "--out=out", f"--steps={steps}")["removed"] == 3
    assert names(work.folder / "out") == ["000000.npz"] * steps + others


def test_dump_refuses_a_folder_of_numbered_data_files(work, ten):
    work.dump(ten)
    np.savez(work.folder / "out/000007.npz", image=np.zeros(3))
    assert "000007.npz" in work.error(2, "dump", ten, "--out=out")
    assert len(names(work.folder / "out")) == 4


def test_a_wrong_pipeline_leaves_the_earlier_dump(work, ten):
    work.dump(ten)
    work.error(2, "dump", ten, "--out=out", "--set=batch.size=0")
    assert len(names(work.folder / "out")) == 3


def test_a_bad_record_stops_the_program_only_at_its_batch(work):
    field = {"source": work.save("x", [0, 1, 2, 3, 4, 300]), "dtype": "uint8"}
    pipeline = work.pipeline({"x": field}, size=2, order="sequential")
    assert work.report("run", pipeline, "--steps=2")["records"] == 4
    assert work.ids(pipeline, "--steps=2") == [0, 1, 2, 3]
    assert "record 5" in work.error(1, "dump", pipeline, "--out=partial")
    assert names(work.folder / "partial") == ["000000.npz", "000001.npz"]


def test_set_takes_json_or_a_string_and_the_last_one_wins(work, ten):
    settings = ["batch.size=3", "batch.size=10", "order=sequential", "fields.x.dtype=int16"]
    settings.append('fields.x.transforms=[{"scale": 2}, {"scale": 5}]')
    work.call("dump", *[word for s in settings for word in ("--set", s)], ten, "--out", "out")
    expected = np.arange(0, 300, 10, "int16").reshape(10, 3)
    np.testing.assert_array_equal(
        np.load(work.folder / "out/000000.npz")["x"], expected, strict=True
    )


def test_paths_start_at_the_pipeline_file(work, ten):
    (work.folder / "a b").mkdir()
    for name in (ten, "x.npy"):
        (work.folder / name).rename(work.folder / "a b" / name)
    assert work.report("run", f"a b/{ten}")["records"] == 10


@pytest.mark.parametrize(
    ("call", "part"),
    [
        ("", "dump"),
        ("rum", "rum"),
        ("run", "CONFIG"),
        ("run absent.json", "absent.json"),
        ("run pipeline.json extra.json", "extra.json"),
        ("run pipeline.json --epoch 1", "--epoch"),
        ("run pipeline.json --epochs 0", "--epochs"),
        ("run pipeline.json --steps 1.5", "--steps"),
        ("run pipeline.json --steps 99999999999999999999", "--steps"),
        ("run pipeline.json --step-ms nan", "--step-ms"),
        ("run pipeline.json --set workers", "KEY=VALUE"),
        ("dump pipeline.json", "--out"),
        ("dump pipeline.json --out x.npy", "x.npy"),
        ("dump pipeline.json --out out --epoch -1", "--epoch"),
    ],
)
def test_a_wrong_call_has_status_2(work, ten, call, part):
    assert part in work.error(2, *call.split())


def test_a_report_that_cannot_be_written_has_status_1(work, ten):
    with open("/dev/full", "w") as full:
        assert "standard output" in work.call("run", ten, stdout=full, status=1).stderr


def test_version_and_help_succeed(work):
    assert re.fullmatch(r"stoker \d+\.\d+\.\d+\n", work.call("--version").stdout)
    assert "--step-ms" in work.call("run", "--help").stdout
