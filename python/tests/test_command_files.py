"""Files as NumPy, PyTorch and safetensors write them, whole and damaged."""

import io
import json
import os
import pickle
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import samebits as sb
from command import digests, npy_bytes, refusal, run, run_json, safetensors_bytes
from safetensors.numpy import save_file

NUMPY_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random_bits(dtype, shape, seed=0):
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape)


def forms(x):
    swapped = x.byteswap().view(x.dtype.newbyteorder(">"))
    return {"c": x, "f": x.copy("F"), "swapped": swapped, "swapped_f": swapped.copy("F")}


def write(name, contents):
    with open(name, "wb") as file:
        file.write(contents)


def saved(save, *arguments, **keywords):
    save(buffer := io.BytesIO(), *arguments, **keywords)
    return buffer.getvalue()


def test_every_numpy_type_shape_order_and_container(tmp_path):
    arrays, expected = {}, {}
    for dtype in NUMPY_TYPES:
        for shape in [(), (0,), (3, 0, 2), (5,), (1, 4), (3, 4), (2, 35, 70)]:
            x = random_bits(dtype, shape)
            for form, stored in forms(x).items():
                name = f"{x.dtype} {shape} {form}"
                arrays[name], expected[name] = stored, sb.digest(x)
    np.savez("stored.npz", **arrays)
    np.savez_compressed("deflated.npz", **arrays)
    (tmp_path / "folder").mkdir()
    for number, (name, x) in enumerate(arrays.items()):
        with open(f"folder/{name}.npy", "wb") as file:
            np.lib.format.write_array(file, x, version=(1 + number % 3, 0))
    for path in ("stored.npz", "deflated.npz", "folder"):
        assert digests(path) == expected
    assert run_json("diff", "deflated.npz", "folder")["compared"] == len(arrays)


def test_tensors_of_several_pieces():
    x = np.resize(random_bits("f4", 5003), (1031, 1033))
    y = x.copy()
    y.view("u4")[1030, 7] ^= 1
    np.savez_compressed("x.npz", **forms(x))
    np.savez("y.npz", **forms(y))
    assert set(digests("x.npz").values()) == {sb.digest(x)}
    for threads in ("1", "8"):
        report = run_json("diff", "x.npz", "y.npz", "--threads", threads, status=1)
        assert report == sb.diff(forms(x), forms(y)).to_dict()
        assert [own["differences"]["first"]["index"] for own in report["tensors"]] == [
            [1030, 7]
        ] * 4


def test_a_late_difference_between_files_of_one_form():
    x = np.zeros((1100, 1000), ">f4", order="F")
    np.save("x.npy", x)
    assert "1 with the same bits" in run("diff", "x.npy", "x.npy")
    x[-1, -1] = 1
    np.save("y.npy", x)
    assert "first    [1099, 999]" in run("diff", "x.npy", "y.npy", status=1)


def test_equal_bytes_in_another_order_are_not_the_same():
    x = np.arange(4, dtype="<i2").reshape(2, 2)
    np.savez("a.npz", transposed=x, swapped=x)
    np.savez("b.npz", transposed=x.T, swapped=x.view(">i2"))
    assert run_json("diff", "b.npz", "a.npz", status=1)["different"] == 2


def test_a_header_from_python_2():
    write("old.npy", npy_bytes(shape="(1L, 2L)", data=np.float32([1, 2]).tobytes()))
    assert digests("old.npy") == {"": sb.digest(np.float32([[1, 2]]))}


def test_void_types():
    names = ["bfloat16", "float8_e5m2", "float8_e4m3fn", "float8_e8m0fnu", "float4_e2m1fn"]
    arrays = {name: random_bits(getattr(ml_dtypes, name), (4, 8)) for name in names}
    arrays["float4_e2m1fn"] = (random_bits("u1", (4, 8)) & 15).view(ml_dtypes.float4_e2m1fn)
    np.savez("x.npz", **arrays)
    assert "tensor bfloat16: it has the void dtype <V2" in refusal("stats", "x.npz")
    assert "as in --dtype float8_e4m3fn" in refusal("stats", "x.npz", "--dtype", "bfloat16")
    assert "the types are bool, int8" in refusal("stats", "x.npz", "--dtype", "bf16")
    choices = ["*e8m0*=float8_e8m0fnu", "float4*=float4_e2m1fn", "bfloat16", "float8_e4m3fn"]
    actual = digests("x.npz", *(f"--dtype={choice}" for choice in choices))
    assert actual == {name: sb.digest(x) for name, x in arrays.items()}


def test_too_narrow_a_type_hides_no_difference():
    for name, value in [("a", 1), ("b", -1)]:
        np.save(name, np.array([value], ml_dtypes.float8_e4m3fn))
    command = ("diff", "a.npy", "b.npy", "--dtype")
    assert "more than the 4 bits of float4_e2m1fn" in refusal(*command, "float4_e2m1fn")
    assert "more than the 6 bits of float6_e2m3fn" in refusal(*command, "float6_e2m3fn")
    assert "never saves bool" in refusal(*command, "bool")


def test_every_safetensors_type_of_pytorch():
    torch = pytest.importorskip("torch")
    names = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float64 float32 float16 bfloat16"
    names += " float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"
    codes = torch.from_numpy(random_bits("u1", (3, 16)).copy())
    tensors = {name: codes.clone().view(getattr(torch, name)) for name in names.split()}
    tensors |= {"bool": codes > 99, "empty": torch.zeros(0, 3), "scalar": torch.tensor(-0.0)}
    tensors["fp4"] = codes.clone().view(torch.float4_e2m1fn_x2)
    pytest.importorskip("safetensors.torch").save_file(tensors, "x.safetensors", {"note": "text"})
    assert digests("x.safetensors") == {name: sb.digest(x) for name, x in tensors.items()}
    assert run("stats", "x.safetensors").endswith(f"21 tensors {sb.digest(tensors)}\n")


def test_packed_fp4_has_its_first_element_in_the_low_half():
    values = np.resize([0.5, -6, 2, -0.0, 1, 3], 2**22 + 6).astype(ml_dtypes.float4_e2m1fn)
    packed = np.resize(np.uint8([0xF1, 0x84, 0x52]), values.size // 2).tobytes()
    write("x.safetensors", safetensors_bytes(packed, x=("F4", [values.size], [0, len(packed)])))
    assert digests("x.safetensors") == {"x": sb.digest(values)}


@pytest.fixture
def sharded(tmp_path):
    tensors = {f"layers.{n}.weight": random_bits("f4", (2, 3), n) for n in range(12)}
    shards = {name: f"part-{n % 3}.safetensors" for n, name in enumerate(tensors)}
    (tmp_path / "model").mkdir()
    for shard in set(shards.values()):
        save_file({k: x for k, x in tensors.items() if shards[k] == shard}, f"model/{shard}")
    index = tmp_path / "model/model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    save_file(tensors, "whole.safetensors")
    return tensors, index


def test_shards_by_folder_or_index(sharded):
    tensors, index = sharded
    write("model/._part-0.safetensors", b"\0\5\26\7")
    save_file(tensors, "model/consolidated.safetensors")
    note = "samebits: model: not read: consolidated.safetensors\n"
    assert list(digests("model", stderr=note)) == list(tensors)
    for encoding in ("utf-8-sig", "utf-16"):
        index.write_text(index.read_text("utf-8-sig"), encoding)
        assert run_json("diff", index, "whole.safetensors")["compared"] == 12
    index.unlink()
    assert "is both in model/consolidated.safetensors and in" in refusal("stats", "model")
    os.remove("model/consolidated.safetensors")
    assert run_json("diff", "model", "whole.safetensors")["compared"] == 12


def test_a_folder_has_its_subfolders_and_names_what_is_not_read():
    for folder, last in [("one", 1.0), ("two", 2.0)]:
        os.makedirs(f"{folder}/unet/down")
        assert "has no .safetensors" in refusal("stats", folder)
        np.save(f"{folder}/step.npy", 1)
        save_file({"step": np.float32([last])}, f"{folder}/unet/down/model.safetensors")
    assert list(digests("one")) == ["step", "unet/down/step"]
    run("diff", "one", "two", status=1)
    assert run_json("diff", "one", "two", "--exclude", "unet/*")["compared"] == 1

    for name in ["config.json", "unet/optimizer.pt"]:
        write(f"one/{name}", b"")
    run("stats", "one", stderr="samebits: one: not read: unet/optimizer.pt\n")
    for name in "abcdef":
        os.symlink(".", f"one/{name}")
    run("stats", "one", stderr="samebits: one: not read: a, b, c, d, e and 2 more\n")


def test_an_npz_whose_directory_lost_or_renamed_a_member():
    np.savez("two.npz", first=[1], second=[2])
    whole = Path("two.npz").read_bytes()
    write("lost.npz", whole[:-14] + b"\1\0\1\0" + whole[-10:])
    write("renamed.npz", b"secant".join(whole.rsplit(b"second", 1)))
    for name in ["lost.npz", "renamed.npz"]:
        assert "damaged" in refusal("stats", name)


def test_inconsistent_shards(sharded):
    _, index = sharded
    save_file({}, "model/part-1.safetensors")
    assert "puts tensor layers.1.weight in shard part-1.safetensors" in refusal("stats", "model")
    os.remove("model/part-1.safetensors")
    assert "shard part-1.safetensors: No such file" in refusal("stats", index)
    write("model/other.safetensors.index.json", b"{}")
    assert "name one" in refusal("stats", "model")


def archive(method=zipfile.ZIP_STORED, **members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as out:
        for name, contents in members.items():
            out.writestr(name, contents)
    return buffer.getvalue()


def flipped(contents):
    middle = len(contents) // 2
    return contents[:middle] + bytes([contents[middle] ^ 1]) + contents[middle + 1 :]


NOISE = random_bits("f4", (50, 50))
FLOAT = ("F32", [1], [0, 4])
TWO_EMPTY = safetensors_bytes(b"", x=("F32", [0], [0, 0]), y=("I32", [0], [0, 0]))
BAD_FILES = {
    "empty.npy": (b"", "the file is empty"),
    "text.npy": (b"1.0, 2.0, 3.0", "does not start as"),
    "pointer.safetensors": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "pickle.pt": (pickle.dumps({"a": 1}), "torch.load"),
    "archive.pt": (archive(**{"model/data.pkl": b""}), "torch.load"),
    "object.npy": (saved(np.save, np.array([{}])), "allow_pickle=True"),
    "object.npz": (saved(np.savez, x=np.array([{}])), "tensor x: it holds pickled objects"),
    "complex.npy": (saved(np.save, np.zeros(1, "c8")), "complex dtype <c8"),
    "strings.npy": (saved(np.save, np.array(["a"])), "dtype <U1"),
    "record.npy": (saved(np.save, np.zeros(1, "f4,f4")), "structured"),
    "short.npy": (npy_bytes(data=b"\0"), "cut short: float32 (1,) takes 4 bytes, and 1 follow"),
    "two.npy": (npy_bytes() * 2, "more than one array"),
    "huge.npy": (npy_bytes(shape=f"({2**50},)"), f"takes {2**52} bytes"),
    "overflow.npy": (npy_bytes(shape=f"({2**40}, {2**40})"), "too large"),
    "negative.npy": (npy_bytes(shape="(-1,)"), "header is not valid"),
    "nested.npy": (npy_bytes(shape="(" * 4000 + ")" * 4000), "damaged"),
    "syntax.npy": (npy_bytes(shape="(1,"), "header is not valid"),
    "header.npy": (npy_bytes()[:30], "header is cut short"),
    "long_header.npy": (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "claims 4294967295 bytes"),
    "version.npy": (b"\x93NUMPY\4\0\0\0\0\0", "version 4.0"),
    "short.npz": (saved(np.savez, x=NOISE)[:-99], "cut short"),
    "flipped.npz": (flipped(saved(np.savez, x=NOISE)), "tensor x: its data is damaged"),
    "flipped_deflated.npz": (flipped(saved(np.savez_compressed, x=NOISE)), "damaged"),
    "flipped_fortran.npz": (flipped(saved(np.savez_compressed, x=NOISE.T)), "damaged"),
    "huge.npz": (archive(zipfile.ZIP_DEFLATED, x=npy_bytes(shape=f"({2**50},)")), "cut short"),
    "bzip2.npz": (archive(zipfile.ZIP_BZIP2, x=npy_bytes()), "another method"),
    "notes.npz": (archive(notes=b"twelve bytes or more"), "tensor notes: it is not an .npy"),
    "tiny.safetensors": (b"\x10\0\0", "cut short"),
    "huge_header.safetensors": (struct.pack("<Q", 2**60) + b"{}", f"claims {2**60} bytes"),
    "syntax.safetensors": (struct.pack("<Q", 2) + b"{]", "not valid JSON"),
    "short.safetensors": (safetensors_bytes(b"\0", x=FLOAT), "take 4 bytes, and 1 follow"),
    "long.safetensors": (safetensors_bytes(bytes(5), x=FLOAT), "too long"),
    "overlap.safetensors": (safetensors_bytes(bytes(4), x=FLOAT, y=FLOAT), "invalid offset"),
    "shape.safetensors": (safetensors_bytes(bytes(4), x=("F32", [2], [0, 4])), "inconsistent"),
    "huge.safetensors": (safetensors_bytes(b"", x=("U8", [2**50], [0, 2**50])), "cut short"),
    "axes.safetensors": (safetensors_bytes(b"\0", x=("U8", [1] * 65, [0, 1])), "65 axes"),
    "type.safetensors": (safetensors_bytes(b"", x=("F9", [0], [0, 0])), "tensor x: its entry"),
    "complex.safetensors": (safetensors_bytes(bytes(8), x=("C64", [1], [0, 8])), "dtype C64"),
    "twice.safetensors": (TWO_EMPTY.replace(b'"y"', b'"x"'), "it lists x twice"),
    "twice.json": (rb'{"weight_map": {"x": "a.npz", "\u0078": "b.npz"}}', "it lists x twice"),
    "config.json": (b'{"layers": 2}', "missing field `weight_map`"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(name):
    contents, cause = BAD_FILES[name]
    write(name, contents)
    message = refusal("stats", name)
    assert message.startswith(f"samebits: {name}: ")
    assert cause in message
    assert message.count("\n") == 1


def test_what_is_not_a_tensor_file():
    assert "missing.npy: No such file" in refusal("stats", "missing.npy")
    assert "has no .safetensors" in refusal("stats", ".")
    write("pytorch_model.bin", b"PK")
    assert "pytorch_model.bin: it is a pickle" in refusal("stats", ".")
    os.mkfifo("pipe")
    assert "not a regular file" in refusal("stats", "pipe")


def test_an_unreadable_tensor_can_be_left_out():
    np.savez("x.npz", notes=np.array([{}]), x=NOISE)
    assert digests("x.npz", "--exclude", "notes") == {"x": sb.digest(NOISE)}


def test_only_the_companions_of_macos_are_skipped():
    write("x.npz", archive(**{"__MACOSX/._x.npy": b"", "__MACOSX/x.npy": npy_bytes()}))
    assert list(digests("x.npz")) == ["__MACOSX/x"]


def test_no_room_for_a_deflated_tensor_in_fortran_order():
    np.savez_compressed("x.npz", x=NOISE.T)
    assert "TMPDIR" in refusal("stats", "x.npz", env=os.environ | {"TMPDIR": "missing"})


def test_long_names_cannot_fill_the_heap():
    def named(numbers):
        return archive(**{f"{number:060000}": npy_bytes() for number in numbers})

    write("x.npz", named(range(600)))
    assert "its directory has over 33554432 bytes" in refusal("stats", "x.npz")
    write("x.npz", named(range(250)))
    write("y.npz", named(range(250, 500)))
    assert "names and shapes take over" in refusal("stats", ".")
    assert len(digests(".", "--include", "*499")) == 1
    for name in os.listdir():
        os.remove(name)


def test_many_axes_cannot_fill_the_heap():
    entries = {str(number): ("U8", [0] * 64, [0, 0]) for number in range(25_000)}
    write("x.safetensors", safetensors_bytes(b"", **entries))
    assert "names and shapes take over" in refusal("stats", "x.safetensors")


def test_too_many_tensors():
    entries = ",".join(f'"{n}":0' for n in range(250_001))
    write("x.safetensors", struct.pack("<Q", len(entries) + 2) + f"{{{entries}}}".encode())
    assert "over 250000 tensors" in refusal("stats", "x.safetensors")
