import io
import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

ROOT = Path(__file__).resolve().parents[2]
AUDIO = Path(os.environ.get("STOKER_TEST_DATA", ROOT / "../shared/data")).resolve() / "audio"
needs_data = pytest.mark.skipif(not AUDIO.is_dir(), reason=f"{AUDIO} is absent")


def read(file):
    return soundfile.read(file, dtype="float32", always_2d=True)[0]


def write(work, name, samples, rate=8000, **options):
    file = work.folder / "sounds" / name
    file.parent.mkdir(exist_ok=True)
    soundfile.write(file, samples, rate, **options)
    return file


def field(source="sounds", on_error="throw", **options):
    decode = {"mode": "audio", **options}
    return {"source": str(source), "decode": decode, "collate": "pad", "on_error": on_error}


def by_id(batches, name="x"):
    return {
        int(id_): row[:length]
        for batch in batches
        for id_, row, length in zip(
            batch["index"], batch[name], batch[f"{name}.lengths"], strict=True
        )
    }


def decode(work, *arguments, **options):
    return by_id(work.dump(work.pipeline({"x": field(**options)}), *arguments))


@needs_data
def test_spoken_digits_agree_with_soundfile(work):
    files = sorted((AUDIO / "fsdd").iterdir())
    records = decode(work, "--set=batch.size=64", source=AUDIO / "fsdd")
    assert len(records) == len(files) == 300
    for id_, file in enumerate(files):
        np.testing.assert_array_equal(records[id_], read(file), strict=True)


@needs_data
def test_wav_variants_agree_with_soundfile(work):
    files = sorted((AUDIO / "wav_variants").glob("*.wav"))
    assert files
    for file in files:
        np.testing.assert_array_equal(decode(work, source=file)[0], read(file), strict=True)


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
def test_flac_agrees_with_soundfile_and_mixes_to_the_mean(work, rng, subtype):
    file = write(work, "a.flac", rng.uniform(-1, 1, (9000, 3)), subtype=subtype)
    np.testing.assert_array_equal(decode(work)[0], read(file), strict=True)
    mean = read(file).mean(1, keepdims=True)
    np.testing.assert_allclose(decode(work, mono=True)[0], mean, atol=1e-7, strict=True)


def test_files_that_were_written_to_a_pipe_are_read_whole(work, rng):
    samples = rng.uniform(-1, 1, 9000)
    flac, wav = write(work, "a.flac", samples), write(work, "b.wav", samples)
    expected = [read(flac), read(wav)]
    for file, at, size in [(flac, 22, b"\0" * 4), (wav, 4, b"\xff" * 4), (wav, 40, b"\xff" * 4)]:
        file.write_bytes(file.read_bytes()[:at] + size + file.read_bytes()[at + 4 :])
    whole, middle = decode(work), decode(work, center_crop=1000)
    for id_ in range(2):
        np.testing.assert_array_equal(whole[id_], expected[id_])
        np.testing.assert_array_equal(middle[id_], expected[id_][4000:5000])


def test_tar_members_are_decoded_then_transformed_and_cut(work, rng):
    file = write(work, "a.flac", rng.uniform(-1, 1, 50))
    with tarfile.open(work.folder / "shard.tar", "w") as tar:
        tar.add(file, "a.flac")
    x = {
        "source": {"path": "shard.tar", "column": "flac"},
        "decode": "audio",
        "transforms": [{"scale": 2}],
        "collate": {"mode": "pad", "max_length": 20},
    }
    (batch,) = work.dump(work.pipeline({"x": x}, batch={"tokens": 64, "by": "x"}))
    np.testing.assert_array_equal(batch["x"][0], 2 * read(file)[:20], strict=True)


@pytest.mark.parametrize(("before", "after"), [(44100, 16000), (8000, 22050), (48000, 8000)])
def test_resampling_keeps_a_tone_and_a_crop_is_a_part_of_the_whole(work, before, after):
    def tones(rate, frames):
        return np.sin(2 * np.pi * np.arange(frames)[:, None] / rate * [440, 1000]) / 2

    write(work, "a.wav", tones(before, before + 1), before, subtype="FLOAT")
    whole = decode(work, rate=after)[0]
    assert len(whole) == -(-(before + 1) * after // before)
    np.testing.assert_allclose(whole[200:-200], tones(after, len(whole))[200:-200], atol=1e-4)
    start = (len(whole) - 777) // 2
    middle = decode(work, rate=after, center_crop=777)[0]
    np.testing.assert_allclose(middle, whole[start : start + 777], atol=1e-5)


def test_resampling_removes_what_the_new_rate_cannot_hold(work):
    write(work, "a.wav", np.sin(2 * np.pi * 6000 * np.arange(4800) / 48000), 48000, subtype="FLOAT")
    assert np.abs(decode(work, rate=8000)[0][100:-100]).max() < 1e-4


def test_random_crops_reach_every_place_and_fields_can_share_them(work):
    for i in range(64):
        write(work, f"{i:02}.flac", np.arange(12, dtype="int16"))
    crop = field(random_crop=9)
    pipeline = work.pipeline({"x": crop, "other": crop, "like": {**crop, "draws_like": "x"}}, 64)
    (batch,) = work.dump(pipeline)
    frames = batch["x"][..., 0] * 32768
    assert set(frames[:, 0]) == {0, 1, 2, 3}
    assert (np.diff(frames) == 1).all()
    assert (batch["like"] == batch["x"]).all()
    assert (batch["other"] != batch["x"]).any()
    smaller = work.dump(pipeline, "--set=batch.size=5", "--set=loader.workers=3")
    assert (np.concatenate([each["x"] for each in smaller]) == batch["x"]).all()
    assert len(decode(work, random_crop=100)[0]) == 12


@pytest.mark.parametrize(
    ("shape", "rate", "advice"), [(10, 16000, 'Set "rate"'), ((10, 2), 8000, 'Set "mono"')]
)
def test_a_file_unlike_the_first_is_an_error_even_when_skipping(work, shape, rate, advice):
    write(work, "a.wav", np.zeros(10))
    write(work, "b.wav", np.zeros(shape), rate)
    message = work.error(1, "run", work.pipeline({"x": field(on_error="skip")}))
    assert "b.wav" in message
    assert advice in message


def test_budgets_and_filters_use_decoded_lengths_from_the_cache(work, cache):
    for i, frames in enumerate([100, 5000, 300, 200, 400]):
        write(work, f"{i}.flac", np.zeros(frames))
    pipeline = work.pipeline({"x": field(rate=16000)})
    work.dump(pipeline)
    assert not list(cache.rglob("manifest"))

    rules = 'order.filter.x={"min_length": 400, "max_length": 800}'
    assert sorted(work.ids(pipeline, "--set", rules)) == [2, 3, 4]
    (manifest,) = cache.rglob("manifest")
    built = manifest.stat().st_mtime_ns
    batches = work.dump(pipeline, "--set", rules, "--set", 'batch={"tokens": 1200, "by": "x"}')
    assert sorted(batch["x"].shape for batch in batches) == [(1, 800, 1), (2, 600, 1)]
    assert [file.stat().st_mtime_ns for file in cache.rglob("manifest")] == [built]

    write(work, "1.flac", np.zeros(250))
    assert sorted(work.ids(pipeline, "--set", rules)) == [1, 2, 3, 4]


@pytest.fixture
def twelve(work, rng):
    """A pipeline that skips, of twelve recordings with labels, and their files."""
    files = [write(work, f"{i:02}.flac", rng.uniform(-1, 1, 3000)) for i in range(12)]
    fields = {"label": work.save("label", np.arange(12) * 10)}
    fields["x"] = field(on_error="skip", random_crop=500)
    return work.pipeline(fields), files


def cut_wav(_):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(3000), 8000, format="WAV")
    return file.getvalue()[:-100]


DAMAGES = {
    "empty": lambda data: b"",
    "text": lambda data: b"<html>Not found</html>",
    "cut wav": cut_wav,
    "cut flac": lambda data: data[:-500],
    "overwritten flac": lambda data: data[:2000] + bytes(100) + data[2100:],
}


def damage(file, kind):
    file.write_bytes(DAMAGES[kind](file.read_bytes()))


@pytest.mark.parametrize("kind", DAMAGES)
def test_a_damaged_file_is_an_error_that_names_it(work, twelve, kind):
    pipeline, files = twelve
    damage(files[7], kind)
    assert "07.flac: " in work.error(1, "run", pipeline, "--set=fields.x.on_error=throw")


@pytest.mark.parametrize(
    "loader", [{"workers": 0}, {"workers": 3}, {"workers": 3, "max_memory": "16KiB"}], ids=str
)
@pytest.mark.parametrize("order", ["sequential", "shuffle"])
def test_skipping_changes_nothing_but_the_damaged_records(work, twelve, order, loader):
    pipeline, files = twelve
    arguments = [f"--set=order={order}", f"--set=loader={json.dumps(loader)}"]
    whole = work.dump(pipeline, *arguments)
    damaged = [0, 1, 2, 3, 5, 7, 9]
    for id_, kind in zip(damaged, [*DAMAGES, "text", "cut flac"], strict=True):
        damage(files[id_], kind)

    for before, after in zip(whole, work.dump(pipeline, *arguments), strict=True):
        kept = ~np.isin(before["index"], damaged)
        assert after.keys() == before.keys()
        for name in before:
            np.testing.assert_array_equal(after[name].ravel(), before[name][kept].ravel())

    for command in [["run"], ["dump", "--out=out"]]:
        result = work.call(*command, pipeline, *arguments, "--json")
        report = json.loads(result.stdout)
        assert (report["records"], report["batches"], report["skipped"]) == (5, 3, 7)
        ids = [id_ for batch in whole for id_ in batch["index"] if id_ in damaged]
        for id_, line in zip(ids, result.stderr.splitlines(), strict=True):
            assert line.startswith(f"stoker: skipped record {id_}: ")
            assert f"{id_:02}.flac: " in line


def test_a_damaged_header_stops_a_budget_only_without_skipping(work, twelve):
    pipeline, files = twelve
    damage(files[7], "text")
    budget = ["--set", 'batch={"tokens": 2000, "by": "x"}']
    report = work.report("run", pipeline, *budget)
    assert (report["records"], report["skipped"]) == (11, 1)
    assert "07.flac: " in work.error(1, "run", pipeline, *budget, "--set=fields.x.on_error=throw")


def test_a_missing_file_is_not_skipped(work, twelve):
    (work.folder / "names.txt").write_text("00.flac\ngone.flac\n")
    x = {**field(on_error="skip"), "source": {"path": "names.txt", "files": "sounds"}}
    assert "gone.flac: no such file" in work.error(1, "run", work.pipeline({"x": x}))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("fields.x.index=label", "only a field of the batch's records"),
        ("fields.x.decode.center_crop=5", "not both"),
        ("fields.x.decode=audi", 'Did you mean "audio"'),
        ("fields.x.decode.rat=1", 'Did you mean "rate"'),
        ("fields.x.draws_like=lable", 'Did you mean "label"'),
        ("fields.x.source=label.npy", "needs records of bytes"),
    ],
)
def test_a_wrong_setting_is_refused(work, twelve, setting, message):
    assert message in work.error(2, "run", twelve[0], "--set", setting)
