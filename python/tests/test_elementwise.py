"""Elementwise calls, in every framework."""

import numpy as np
import pytest
import samebits as sb
from oracle import DTYPES, assert_same_bits, sample, skip_if_unknown

ZEROS = np.float32([-0.0, 0.0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_with_broadcasting(home, dtype):
    skip_if_unknown(dtype)

    def put(x):
        return home.put(x) if home.has(dtype) else sb.view(home.put(x.view("uint8")), dtype)

    def get(x):
        return home.get(x) if home.has(dtype) else home.get(x.array).view(dtype)

    x, row, column = (sample(dtype, shape, 1) for shape in [(5, 301), (301,), (5, 1)])
    np.testing.assert_array_equal(get(sb.minimum(put(row), put(x))), np.minimum(row, x))
    np.testing.assert_array_equal(get(sb.fmax(put(row), put(column))), np.maximum(row, column))
    expected = np.minimum(np.maximum(x, row), column)
    np.testing.assert_array_equal(get(sb.clip(put(x), put(row), put(column))), expected)
    assert_same_bits(home.get(sb.cast(put(x), "float64")), x.astype("float64"))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_the_two_zeros(home, dtype):
    zeros = ZEROS.astype(dtype)
    x, swapped = home.put(zeros), home.put(zeros[::-1])
    for result, expected in [
        (sb.maximum(x, swapped), [0.0, 0.0]),
        (sb.minimum(x, swapped), [-0.0, -0.0]),
        (sb.fmax(-0.0, x), [-0.0, 0.0]),
        (sb.fmin(x, 0), [-0.0, 0.0]),
        (sb.relu(x), [0.0, 0.0]),
        (sb.relu6(x), [0.0, 0.0]),
        (sb.hardtanh(x), [-0.0, 0.0]),
        (sb.clamp(x, max=-0.0), [-0.0, -0.0]),
        (sb.remove_negative_zero(x), [0.0, 0.0]),
        (sb.min(swapped), -0.0),
        (sb.max(x), 0.0),
    ]:
        assert_same_bits(home.get(result), np.array(expected).astype(dtype))
    assert_same_bits(home.get(sb.is_negative_zero(x)), [True, False])
    assert_same_bits(home.get(sb.has_negative_zero(x)), True)
    assert_same_bits(home.get(sb.has_negative_zero(x[1:])), False)


def test_nan(home):
    x = home.put(np.float32([-np.nan, -9, 9]))
    nan = np.uint32(0x7FFFFFFF).view("float32")
    assert_same_bits(home.get(sb.clamp(x, 0, 6)), np.float32([nan, 0, 6]))
    assert_same_bits(home.get(sb.fclamp(x, 0, 6)), np.float32([6, 0, 6]))
    assert_same_bits(home.get(sb.fclamp(x, 0, np.nan)), np.float32([0, 0, 9]))


def test_in_place_and_overlapping(mutable_home):
    host = sample("float32", 100_000)
    x = mutable_home.put(host)
    assert sb.hardtanh(x, max_val=0.5, out=x) is x
    sb.maximum(x[:-1], x[1:], out=x[1:])
    expected = np.clip(host, -1, 0.5)
    expected[1:] = np.maximum(expected[:-1], expected[1:])
    assert_same_bits(mutable_home.get(x), expected)


def test_a_result_lies_in_memory_as_its_input_does(mutable_home):
    host = sample("float32", (30, 20))
    result = sb.cast(mutable_home.put(host).T, "float64")
    assert_same_bits(mutable_home.get(result.T), host.astype("float64"))
    assert (
        result.T.is_contiguous() if hasattr(result, "is_contiguous") else result.flags.f_contiguous
    )


def test_empty_and_without_axes(home):
    assert home.get(sb.relu(home.put(np.zeros((3, 0), "float32")))).shape == (3, 0)
    assert_same_bits(home.get(sb.relu6(home.put(np.array(9, "int32")))), np.int32(6))


def test_numbers():
    assert_same_bits(sb.cast(2 + 2**-10 + 2**-45, "float16"), np.uint16(0x4001).view("float16"))
    assert_same_bits(sb.maximum(1, 2.5), 2.5)
    assert_same_bits(sb.maximum(1, 2**63), np.uint64(2**63))
    assert_same_bits(sb.maximum(True, 2), np.int64(2))
    with pytest.raises(TypeError, match="a has dtype float16 and b has dtype float32"):
        sb.maximum(np.float16(1), np.float32(1e10))
    assert_same_bits(sb.minimum(7, np.uint8(9)), np.uint8(7))
    assert_same_bits(sb.minimum(np.float16([3]), np.float32(2)), np.float16([2]))
    # Through float64 this would be a tie, and round down.
    assert sb.maximum(np.float32([0]), 2**100 + 2**76 + 1) == 2.0**100 + 2.0**77
    assert_same_bits(sb.clamp(np.uint64([2**64 - 1]), -(10**40), 2**64 - 2), np.uint64([2**64 - 2]))


def test_bad_calls_name_the_cause_and_leave_out_alone(mutable_home):
    x, out = mutable_home.put(np.float32([1, np.nan])), mutable_home.put(np.float32([7, 7]))
    integers = mutable_home.put(np.int8([1, 2, 3]))
    for error, message, call in [
        (ValueError, "min is 2, which is above max, 1", lambda: sb.clamp(x, 2, 1, out=out)),
        (ValueError, "b is 0.5, which int8 cannot hold", lambda: sb.maximum(integers, 0.5)),
        (ValueError, r"a has shape \(2,\), b has shape \(3,\)", lambda: sb.fmin(x, integers)),
        (TypeError, "a has dtype float32 and b has dtype int8", lambda: sb.fmin(x, integers[:2])),
        (TypeError, "out has dtype float32, but", lambda: sb.cast(x, "float16", out=out)),
        (TypeError, "dtype is int8, and cast gives only float", lambda: sb.cast(x, "int8")),
        (TypeError, "min is a str", lambda: sb.clamp(x, "1", out=out)),
        (ValueError, r"out has shape \(2,\), but", lambda: sb.relu(x[:1], out=out)),
        (ValueError, "NaN, which float4_e2m1fn cannot hold", lambda: sb.cast(x, "float4_e2m1fn")),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert mutable_home.get(out).tolist() == [7, 7]


def test_an_out_that_overlaps_itself_is_refused():
    out = np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))
    with pytest.raises(ValueError, match=r"^out .* its elements may overlap"):
        sb.relu(np.ones(3), out=out)


def test_a_result_too_large_for_memory():
    with pytest.raises(MemoryError):
        sb.relu(np.broadcast_to(1.0, (2**50,)))
