"""Token files, folders, tar shards, text, safetensors and IDX, through the program."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest

REAL = Path(os.environ.get("STOKER_TEST_DATA", Path(__file__).parents[3] / "shared/data"))
real = pytest.mark.skipif(not REAL.exists(), reason=f"no real files at {REAL}")


def write(work, files):
    for name, content in files.items():
        file = work.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)


def pipeline(work, source, collate, order="sequential"):
    return work.pipeline({"x": {"source": source, "collate": collate}}, 10_000, order=order)


def array(work, source):
    return np.concatenate([batch["x"] for batch in work.dump(pipeline(work, source, "stack"))])


def records(work, source):
    """The records of varying length by id, read in shuffled order."""
    found = {}
    for batch in work.dump(pipeline(work, source, "concat", "shuffle")):
        cut = np.split(batch["x"], batch["x.offsets"][1:-1])
        found.update(zip(batch["index"], cut, strict=True))
    return [found[id_] for id_ in range(len(found))]


def lists(work, source):
    return [record.tolist() for record in records(work, source)]


def strings(work, source):
    return [record.tobytes() for record in records(work, source)]


def refusal(work, source, status=1, collate="concat"):
    message = work.error(status, "run", pipeline(work, source, collate))
    return message.replace(f"{work.folder}/", "")


def megatron_index(lengths, marks, code=8, width=2):
    starts = (np.cumsum([0, *lengths])[:-1] * width).astype("<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(marks))
    return header + np.int32(lengths).tobytes() + starts.tobytes() + np.int64(marks).tobytes()


TOKENS = np.arange(6, dtype="uint16").tobytes()
INDEX = megatron_index([2, 1, 3], [0, 2, 2, 3])


@pytest.mark.parametrize("path", ["d/v1.2", "d/v1.2.bin", "d/v1.2.idx", "d", "d/*", "d/*.idx"])
def test_any_name_of_a_megatron_pair_gives_its_documents_once(work, path):
    write(work, {"d/v1.2.bin": TOKENS, "d/v1.2.idx": INDEX})
    assert lists(work, path) == [[0, 1, 2], [], [3, 4, 5]]
    assert array(work, {"path": path, "window": 2}).tolist() == [[0, 1], [2, 3], [4, 5]]


def test_megatron_sequences_are_documents_if_none_was_ended(work):
    write(work, {"a.bin": TOKENS, "a.idx": megatron_index([2, 1, 3], [0])})
    assert lists(work, "a") == [[0, 1], [2], [3, 4, 5]]


def test_a_document_past_4_gib_is_found(work):
    write(work, {"a.idx": megatron_index([2**30, 5, 3], [0, 1, 2, 3], code=4, width=4)})
    with open(work.folder / "a.bin", "wb") as file:
        file.seek(2**32 + 20)
        file.write(np.int32([7, 70_000, 9]).tobytes())
    order = {"subset": work.save("last", [2])}
    assert work.dump(pipeline(work, "a", "concat", order))[0]["x"].tolist() == [7, 70_000, 9]


@pytest.mark.parametrize(
    ("tokens", "index", "message"),
    [
        (TOKENS[:-2], INDEX, "a.idx: does not end where the 10 bytes"),
        (TOKENS, INDEX[:-1], "a.idx: is truncated"),
        (TOKENS, INDEX[:17] + b"\x09" + INDEX[18:], "unknown dtype code 9"),
        (TOKENS, INDEX[:18] + b"\xff" * 8 + INDEX[26:], "a.idx: is truncated"),
        (TOKENS, b"TNTIDX\0\0", 'old "lazy"'),
        (TOKENS, megatron_index([2, 1, 3], [0, 2]), "cover sequences 0 to 2"),
        (TOKENS, INDEX[:34] + b"\x01" + INDEX[35:], "a.bin, record 0"),
    ],
    ids=range(7),
)
def test_a_damaged_megatron_pair_is_refused(work, tokens, index, message):
    write(work, {"a.bin": tokens, "a.idx": index})
    assert message in refusal(work, "a")


@real
def test_a_corpus_that_megatron_wrote(work):
    documents = records(work, str(REAL / "megatron/meg-gpt2-openwebtext_text_document"))
    assert [len(document) for document in documents[:5]] == [1411, 918, 1046, 1136, 423]
    assert [document[-1] for document in documents] == [4999] * 1000
    assert sum(int(document.sum()) for document in documents) == 1341843279


def test_a_raw_file_needs_its_dtype(work):
    llm_c = np.int32([20240520, 1, 6]).tobytes().ljust(1024, b"\0") + TOKENS
    write(work, {"a.BIN": TOKENS, "a.u16": TOKENS, "c.bin": llm_c})
    for path in ["a.BIN", "a.u16"]:
        assert array(work, {"path": path, "dtype": "uint16"}).tolist() == list(range(6))
    assert '"dtype": "uint16"' in refusal(work, "a.BIN", 2)
    assert "no whole number of int64" in refusal(work, {"path": "a.BIN", "dtype": "int64"})
    source = {"path": "c.bin", "dtype": "uint16"}
    assert '"header_bytes" to 1024' in refusal(work, source)
    assert array(work, source | {"header_bytes": 1024}).tolist() == list(range(6))


def test_each_file_of_no_known_format_is_a_record(work):
    write(work, {"d/b.dat": "22", "d/a": "1", "d/c/e": "", "d/.hidden": "x", "d/README.md": "x"})
    assert strings(work, "d") == [b"1", b"22", b""]
    assert strings(work, ["d/b.dat", "d/README.md"]) == [b"22", b"x"]
    assert strings(work, {"path": "d", "suffixes": ["DAT", ".md"]}) == [b"x", b"22"]


def test_more_files_than_descriptors(work):
    write(work, {f"d/{i:04}": str(i) for i in range(3000)})
    assert array(work, {"path": "d", "parse": "integer"}).tolist() == list(range(3000))


def test_a_file_that_cannot_be_read_is_named(work):
    write(work, {"d/a": "1", "e/a": "1"})
    (work.folder / "d/b").symlink_to("gone")
    os.mkfifo(work.folder / "e/b")
    assert "d/b: no such file" in refusal(work, "d")
    assert "e/b: is a folder, pipe or device" in refusal(work, "e")


def test_arrays_among_other_files_are_not_guessed_at(work):
    write(work, {"d/notes": "x", "d/_SUCCESS": ""})
    work.save("d/a", [1, 2])
    assert 'd/a.npy is of the format "npy", but d/notes is of none' in refusal(work, "d", 2)
    assert array(work, {"path": "d", "suffixes": "npy"}).tolist() == [1, 2]


def test_class_folders_are_numbered_by_name_and_other_files_passed_over(work):
    images = {"t-shirt/a.JPG": "3", "t/deep/b.png": "2", "Zebra/c.jpeg": "0"}
    others = {"t/b.txt": "x", "t/._b.png": "x", ".cache/d.png": "x", "labels.npy": "x"}
    write(work, {f"d/{name}": content for name, content in (images | others).items()})
    (work.folder / "d/empty").mkdir()
    for path in ["d", "d/", "d/*", "d/**/*"]:
        labels = array(work, {"path": path, "column": "label"})
        assert labels.tolist() == [int(content) for content in strings(work, path)] == [0, 3, 2]
    assert strings(work, {"path": "d", "column": "class"}) == [b"Zebra", b"t-shirt", b"t"]

    write(work, {"e/t/f.png": "2", "d/stray.png": "x"})
    assert array(work, {"path": ["e", "d/*/*"], "column": "label"}).tolist() == [2, 0, 3, 2]
    assert "d/stray.png: lies in no class folder" in refusal(work, {"path": "d", "column": "label"})


@real
def test_real_class_folders(work):
    folder = REAL / "images/clothing"
    labels = array(work, {"path": str(folder), "column": "label"})
    assert strings(work, str(folder)) == [f.read_bytes() for f in sorted(folder.glob("*/*.jpg"))]
    assert labels.tolist() == np.repeat(range(10), 25).tolist()
