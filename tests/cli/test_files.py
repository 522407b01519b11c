"""Token files, folders, tar shards, text, safetensors and IDX, through the program."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from test_tables import pytestmark as tables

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


def test_a_manifest_names_files_in_its_own_order(work):
    write(work, {"d/a": "1", "d/sub/b": "22", "list.txt": "sub\\b\r\na\r\n./sub/b\r\n"})
    source = {"path": "list.txt", "files": "d"}
    assert strings(work, source) == [b"22", b"1", b"22"]
    write(work, {"list.txt": "a\nsub/c\n"})
    assert "list.txt, line 2: d/sub/c: no such file" in refusal(work, source)
    assert "e: no such folder" in refusal(work, source | {"files": "e"})
    assert '"files" takes strings' in refusal(work, source | {"path": work.save("n", [1])}, 2)


@tables
def test_a_shuffled_table_pairs_files_with_their_labels(work, rng):
    numbers = rng.permutation(50).tolist()
    write(work, {f"d/{n:03}": str(n) for n in numbers})
    write(work, {"list.csv": "file,label\n" + "".join(f"{n:03},{n}\n" for n in numbers)})
    source = {"path": "list.csv", "column": "file", "files": "d"}
    assert [int(content) for content in strings(work, source)] == numbers
    assert array(work, {"path": "list.csv", "column": "label"}).tolist() == numbers
    (work.folder / f"d/{numbers[7]:03}").unlink()
    assert re.search(f"list.csv.* 7: d/{numbers[7]:03}: no such file", refusal(work, source))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a.txt", "a.TXT.GZ"])
def test_lines_are_the_same_however_they_were_saved(work, name, end):
    lines = ["één", "", " ", "last"]
    for text in [end.join(lines), "\ufeff" + end.join(lines) + end]:
        write(work, {name: gzip.compress(text.encode()) if "GZ" in name else text, "none.txt": ""})
        assert strings(work, [name, "none.txt"]) == [line.encode() for line in lines]


def test_the_lines_of_a_long_text_are_found_again_when_it_changes(work):
    for width in [1000, 1100]:
        write(work, {"a.txt": "".join(f"{i:<{width}}\n" for i in range(5000))})
        for _ in range(2):
            assert array(work, {"path": "a.txt", "parse": "integer"}).tolist() == list(range(5000))


def test_a_window_cuts_text_as_one_array_of_bytes(work):
    write(work, {"a.txt": "\ufeffab\ncde\n"})
    assert array(work, {"path": "a.txt", "window": 3}).tobytes() == b"ab\ncde"


def test_text_is_parsed_as_numbers_or_refused(work):
    write(work, {"a.txt": " +7\n-2.5e1\n"})
    assert array(work, {"path": "a.txt", "parse": "float"}).tolist() == [7, -25]
    message = refusal(work, {"path": "a.txt", "parse": "integer"}, collate="stack")
    assert 'a.txt, line 2: "-2.5e1" is no decimal int64' in message


PACKED = gzip.compress(b"some text")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text".encode("utf-16"), "is UTF-16"),
        ("text".encode("utf-16-le"), "is UTF-16"),
        (PACKED[:-5], "truncated or damaged"),
        (PACKED[:-8] + bytes(4) + PACKED[-4:], "truncated or damaged"),
        (bz2.compress(b"text"), "compressed with bzip2"),
        (lzma.compress(b"text"), "compressed with xz"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=range(7),
)
def test_what_is_not_text_is_not_read_as_lines(work, content, message):
    write(work, {"a.txt": content})
    assert message in refusal(work, "a.txt")


@real
@pytest.mark.parametrize("name", ["tinyshakespeare.txt", "wikitext2_valid.txt"])
def test_real_text(work, name):
    file = REAL / "text" / name
    assert strings(work, str(file)) == file.read_bytes().splitlines()


def tar(members, form=tarfile.PAX_FORMAT):
    """A member is a name with its content, or with the type and the target of a link."""
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=form) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                info.type, info.linkname = content
                content = ""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content.encode()))
    return out.getvalue()


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_tar_members_are_grouped_by_key_wherever_they_lie(work, form):
    long = "./v1.0/" + "é" * 120
    members = [("b.cls", "1\n"), (f"{long}.seg.PNG", "A"), ("._b.cls", "x"), ("README.md", "x")]
    members += [(f"{long}.cls", "-2"), ("b.seg.png", "BB"), ("v.2", (tarfile.DIRTYPE, ""))]
    members += [("b.cls", "3"), ("b.seg.png", (tarfile.LNKTYPE, f"{long}.seg.PNG"))]
    shard = tar(members, form)
    write(work, {"d/0.tar": shard, "d/1.Tar.GZ": gzip.compress(shard), "d/2.tar": tar([])})
    assert strings(work, {"path": "d", "column": "seg.png"}) == [b"BB", b"A", b"A"] * 2
    labels = array(work, {"path": "d", "column": "cls", "parse": "integer"})
    assert labels.tolist() == [1, -2, 3] * 2


def test_a_sample_that_lacks_a_member_shifts_no_record(work):
    write(work, {"a.tar": tar([("0.jpg", "0"), ("1.png", "1"), ("2.jpg", "two")])})
    source = {"path": "a.tar", "column": "jpg"}
    assert "a.tar, sample 1: has no member" in refusal(work, source)
    assert strings(work, source | {"optional": True}) == [b"0", b"", b"two"]
    assert strings(work, source | {"column": ["jpg", ".PNG"]}) == [b"0", b"1", b"two"]
    assert 'Did you mean "jpg"?' in refusal(work, source | {"column": "jpeg"}, 2)
    numbers = source | {"column": ["jpg", "png"], "parse": "integer"}
    assert "a.tar, member 2.jpg" in refusal(work, numbers, collate="stack")


SHARD = tar([("0.txt", "x" * 600), ("1.txt", "y")], tarfile.USTAR_FORMAT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHARD[:1000], "is truncated"),
        (SHARD[:1536], "is truncated"),
        (SHARD[:1536] + b"?" + SHARD[1537:], "damaged"),
        (SHARD + SHARD, "goes on after its end"),
        (b"not a tar" * 200, "no tar file"),
        (tar([("0.txt", (tarfile.SYMTYPE, "elsewhere"))]), "0.txt is a link"),
    ],
    ids=range(6),
)
def test_a_damaged_tar_file_loses_no_sample_silently(work, content, message):
    write(work, {"a.tar": content})
    assert message in refusal(work, "a.tar")


@real
@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("sample.tar", "png"),
        ("sample.tgz", "cls"),
        ("mpdata.tar", "mp"),
        ("compressed.tar", "txt.gz"),
    ],
)
def test_real_shards(work, name, suffix):
    file = REAL / "formats/webdataset" / name
    with tarfile.open(file) as archive:
        expected = [archive.extractfile(m).read() for m in archive if m.name.endswith(suffix)]
    assert strings(work, {"path": str(file), "column": suffix}) == expected


def idx(values, code):
    shape = struct.pack(f">{values.ndim}I", *values.shape)
    return bytes([0, 0, code, values.ndim]) + shape + values.tobytes()


@pytest.mark.parametrize(
    ("name", "dtype", "code"),
    [
        ("t10k-images-idx3-ubyte", "u1", 8),
        ("T10K.IDX3-BYTE", "i1", 9),
        ("a.idx", ">i2", 11),
        ("a-idx3-int.gz", ">i4", 12),
        ("a.idx.gz", ">f4", 13),
        ("a.idx", ">f8", 14),
    ],
)
def test_idx_files(work, name, dtype, code):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype)
    content = idx(values, code)
    write(work, {name: gzip.compress(content) if name.endswith("gz") else content})
    found = array(work, name)
    assert (found.tolist(), found.dtype) == (values.tolist(), values.dtype.newbyteorder("="))
    write(work, {name: content[:-1]})
    assert "is truncated" in refusal(work, name)


FASHION = Path("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz")


@pytest.mark.skipif(not FASHION.exists(), reason="dataset-fashion-mnist is not installed")
def test_fashion_mnist(work):
    images = array(work, str(FASHION))
    assert images.shape == (10_000, 28, 28)
    assert images.tobytes() == gzip.decompress(FASHION.read_bytes())[16:]


def safetensors(dtype, shape, offsets, data):
    header = json.dumps({"t": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}).encode()
    return struct.pack("<Q", len(header)) + header + data


def test_safetensors_hold_bfloat16_at_any_alignment(work):
    write(work, {"a.safetensors": safetensors("BF16", [2], [1, 5], b"?\x80\x3f\x20\xc0")})
    config = work.pipeline(
        {"x": {"source": "a.safetensors", "dtype": "float32"}}, order="sequential"
    )
    assert work.dump(config)[0]["x"].tolist() == [1, -2.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (safetensors("F32", [2], [0, 8], bytes(7)), "The file is truncated"),
        (safetensors("F32", [3], [0, 8], bytes(8)), "does not take the 8 bytes"),
        (safetensors("F32", [2**40, 2**40], [0, 0], b""), "too large"),
        (safetensors("F32", [-2], [0, 8], bytes(8)), "no list of whole numbers"),
        (safetensors("F8_E4M3", [2], [0, 2], bytes(2)), "holds F8_E4M3 values"),
        (b"\xff" * 8 + b"{}", "truncated within its header"),
    ],
    ids=range(6),
)
def test_a_damaged_safetensors_file_is_refused(work, content, message):
    write(work, {"a.safetensors": content})
    assert message in refusal(work, "a.safetensors")


@real
def test_real_safetensors(work):
    def tensor(file, name):
        return {"path": str(REAL / f"formats/safetensors/{file}.safetensors"), "column": name}

    for name in ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8"]:
        expected = np.arange(24, dtype=name).reshape(4, 6)
        np.testing.assert_array_equal(array(work, tensor("dtypes", name)), expected, strict=True)
    assert array(work, tensor("dtypes", "bool")).sum() == 8
    assert "single value" in refusal(work, tensor("dtypes", "scalar"))
    assert array(work, tensor("digits", "images")).sum() == 561718
    assert array(work, tensor("digits", "labels")).sum() == 8070


ODD = 'a "b"\\ é'


@pytest.mark.parametrize(
    ("path", "form", "columns"),
    [
        ("a.npy", "npy", {None: ("float32", 2, [3])}),
        ("s.npy", "npy", {"id": ("int16", 4, []), "text": None}),
        ("a[0].npz", "npz", {"0": ("int64", 1, []), ODD: ("bool", 2, [])}),
        ("a.safetensors", "safetensors", {"t": ("float16", 2, [1])}),
        ("a-idx1-ubyte.gz", "idx", {None: ("uint8", 5, [])}),
        ("corpus", "megatron", {None: ("uint16", 3, [None])}),
        ("alone.bin", "raw", {None: ("uint8", 12, [])}),
        ("a.txt", "text", {None: ("uint8", 2, [None])}),
        ("a.tgz", "tar", {"cls": ("int64", 2, []), "jpg": ("uint8", 2, [None])}),
        pytest.param(
            "a.CSV.gz", "csv", {"n": ("int64", 2, []), "s": ("uint8", 2, [None])}, marks=tables
        ),
        ("d/x/1.png", "bytes", {None: ("uint8", 1, [None])}),
        (
            "d",
            "bytes",
            {None: ("uint8", 2, [None]), "label": ("int64", 2, []), "class": ("uint8", 2, [None])},
        ),
    ],
)
def test_inspect_tells_what_a_file_holds_and_its_sources_work(work, path, form, columns):
    work.save("a", np.zeros((2, 3), "float32"))
    work.save("s", np.zeros(4, [("id", "i2"), ("text", "U3")]))
    np.savez(work.folder / "a[0].npz", **{"0": [1], ODD: [True, False]})
    files = {"corpus.bin": TOKENS, "corpus.idx": INDEX, "alone.bin": TOKENS, "a.txt": "a\nb\n"}
    files["a.safetensors"] = safetensors("F16", [2, 1], [0, 4], bytes(4))
    files["a-idx1-ubyte.gz"] = gzip.compress(idx(np.zeros(5, "u1"), 8))
    files["a.tgz"] = gzip.compress(tar([("0.cls", "1"), ("0.jpg", "x"), ("1.cls", "2")]))
    files["a.CSV.gz"] = gzip.compress(b"n,s\n1,a\n2,bc\n")
    write(work, files | {"d/x/1.png": "1", "d/y/2.png": "2"})

    report = work.report("inspect", path)
    assert report["format"] == form
    readable = [column for column in report["columns"] if "source" in column]
    found = {c["name"]: (c["dtype"], c["records"], c["shape"]) for c in readable}
    assert dict.fromkeys(c["name"] for c in report["columns"]) | found == columns
    printed = re.findall(r'"source": (.*)', work.call("inspect", path).stdout)
    assert [json.loads(source) for source in printed] == [c["source"] for c in readable]
    for column in readable:
        varies = None in column["shape"]
        read = (records if varies else array)(work, column["source"])
        assert (len(read), read[0].dtype) == (column["records"], column["dtype"])


def test_inspect_says_when_it_takes_a_first_row_for_names(work):
    write(work, {"a.csv": "text,label\nhello,greeting\nbye,farewell\n"})
    text, _ = work.report("inspect", "a.csv")["columns"]
    assert (text["name"], text["records"], text["source"]["header"]) == ("text", 2, True)
    assert 'set "header" to false' in text["note"]


def test_inspect_names_a_file_that_it_cannot_read(work):
    write(work, {"a.npy": "text"})
    assert "a.npy: is not a .npy file" in work.error(1, "inspect", "a.npy")
    assert "b.npy: no such file" in work.error(1, "inspect", "b.npy")
