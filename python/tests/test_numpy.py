"""What NumPy can hand over."""

import array
import collections
import pickle

import ml_dtypes
import numpy as np
import pytest
import samebits as sb
from oracle import assert_same_bits, exact, nearest, sample

HOST = sample("float32", 600)
TOTAL = nearest(sum(exact(HOST)), "float32")


def unaligned():
    return np.frombuffer(b"\0" + HOST.tobytes(), "float32", offset=1)


def field():
    records = np.zeros(len(HOST), [("flag", "u1"), ("value", "f4")])
    records["value"] = HOST
    return records["value"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: HOST[::-1],
        lambda: np.asfortranarray(HOST.reshape(20, 30))[::-1, ::-1],
        lambda: HOST.astype(">f4"),
        lambda: HOST.view(type("Subclass", (np.ndarray,), {})),
        lambda: HOST.reshape((1,) * 60 + (20, 30)),
        lambda: array.array("f", HOST),
        lambda: memoryview(HOST)[::-1],
        lambda: list(HOST),
        unaligned,
        field,
    ],
)
def test_any_form_of_the_same_values(make):
    result = sb.sum(make())
    assert isinstance(result, np.float32)
    assert_same_bits(result, TOTAL)


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "values.npy", HOST)
    assert_same_bits(sb.sum(np.load(tmp_path / "values.npy", mmap_mode="r")), TOTAL)


def test_swapped_bfloat16():
    swapped = np.dtype(ml_dtypes.bfloat16).newbyteorder()
    assert sb.sum(np.frombuffer(b"\x3f\x80\x40\x00", swapped)) == 3


def test_python_values():
    assert_same_bits(sb.sum([1e308, 1e308, -1e308]), 1e308)
    assert_same_bits(sb.sum(((1, 2), (3, True))), np.int64(7))
    assert_same_bits(sb.sum(b"\xff\x02"), np.uint64(257))
    assert_same_bits(sb.mean(3), 3.0)


def test_any_byte_but_zero_is_true():
    flags = np.uint8([0, 2, 255, 128]).view(bool)
    assert sb.sum(flags) == 3
    assert_same_bits(sb.max(flags), True)


def test_a_huge_broadcast_takes_no_time():
    assert sb.sum(np.broadcast_to(np.float32([1, 2]), (2**50, 2))) == 3 * 2.0**50


@pytest.mark.parametrize("dtype", ["bfloat16", ml_dtypes.bfloat16, np.dtype("bfloat16")])
def test_ways_to_name_a_type(dtype):
    assert_same_bits(sb.sum([1.0] * 1000, dtype=dtype), ml_dtypes.bfloat16(1000))


class Variable:
    def __array__(self, dtype=None, copy=None):
        return MASKED


MASKED = np.ma.masked_array([1.0, 2.0], [True, False])
ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (MASKED, TypeError, "x holds a masked array"),
        ([[MASKED]], TypeError, "x holds a masked array"),
        ([1.0, np.ma.masked], TypeError, "x holds a masked array"),
        (collections.deque([MASKED]), TypeError, "x holds a masked array"),
        (Variable(), TypeError, "x holds a masked array"),
        ([Variable()], TypeError, "x holds a masked array"),
        ([2**63 + 1, -(2**63)], ValueError, "x holds 9223372036854775809, which NumPy would round"),
        ([[np.int64(2**53 + 1)], [0.5]], ValueError, "x holds 9007199254740993"),
        (np.complex64([1]), TypeError, "x has dtype complex64"),
        (np.zeros(1, "V2"), TypeError, r"x has dtype \|V2"),
        (np.zeros(1, "m8[s]"), TypeError, "x has dtype timedelta64"),
        (np.zeros(1, ml_dtypes.int4), TypeError, "x has dtype int4"),
        ("12", TypeError, "x is a str"),
        (None, TypeError, "x is a NoneType"),
        ([2**70], TypeError, "x is a list that NumPy reads as object"),
        ([[1], [2, 3]], ValueError, "x cannot be made an array"),
        (ENDLESS, ValueError, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(x, error, message):
    with pytest.raises(error, match=message):
        sb.sum(x)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.float32(0), TypeError, "out is a numpy.float32, not a NumPy array"),
        (np.broadcast_to(np.float32(0), ()), ValueError, "out is read-only"),
        (np.zeros((), ">f4"), ValueError, "byte order"),
    ],
)
def test_bad_out(out, error, message):
    with pytest.raises(error, match=message):
        sb.sum(HOST, out=out)


def test_views():
    codes = np.int8([0x38, 0x40])
    view = sb.view(codes, "float8_e4m3fn")
    assert view.array is codes
    assert sb.sum(pickle.loads(pickle.dumps(view))) == 3
    with pytest.raises(TypeError, match="x has dtype int8, but a view as bfloat16 needs 16-bit"):
        sb.view(codes, "bfloat16")


def test_a_view_of_swapped_codes_follows_them_and_is_not_written():
    codes = np.zeros((), ">u2")
    view = sb.view(codes, "bfloat16")
    codes[...] = 0x4000
    assert sb.sum(view) == 2
    with pytest.raises(ValueError, match="byte order"):
        sb.sum([1.0], out=view)
