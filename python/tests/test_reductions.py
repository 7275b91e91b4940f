"""Results, in every framework."""

import numpy as np
import pytest
import samebits as sb
from conftest import Torch
from oracle import (
    DTYPES,
    NARROW_FLOATS,
    WIDE_FLOATS,
    assert_same_bits,
    exact,
    nearest,
    sample,
    skip_if_unknown,
)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type(home, dtype):
    skip_if_unknown(dtype)
    host = sample(dtype, (37, 301))
    values = exact(host)
    x = home.put(host) if home.has(dtype) else sb.view(home.put(host.view("uint8")), dtype)

    rounded = dtype if dtype in WIDE_FLOATS else "float32" if dtype in NARROW_FLOATS else "float64"
    assert_same_bits(home.get(sb.mean(x)), nearest(sum(values) / len(values), rounded))
    assert_same_bits(home.get(sb.sum(x, dtype="float32")), nearest(sum(values), "float32"))
    if "float" in dtype:
        assert_same_bits(home.get(sb.sum(x)), nearest(sum(values), rounded))
    else:
        wide = "uint64" if dtype.startswith("u") and not isinstance(home, Torch) else "int64"
        assert_same_bits(home.get(sb.sum(x)), np.uint64(int(sum(values)) % 2**64).view(wide))

    for ours, pick in [(sb.min, min), (sb.max, max)]:
        result = ours(x)
        result = home.get(result) if home.has(dtype) else home.get(result.array).view(dtype)
        assert result.dtype == dtype
        assert exact(result) == [pick(values)]


@pytest.mark.parametrize(
    ("call", "values", "expected"),
    [
        (sb.sum, [2**60, 1, -(2**60)], 0x3F800000),
        (sb.sum, [1, 2**-24, 2**-80], 0x3F800001),
        (sb.sum, [np.inf, 1], 0x7F800000),
        (sb.sum, [np.inf, -np.inf], 0x7FFFFFFF),
        (sb.sum, [-0.0], 0x80000000),
        (sb.sum, [], 0),
        (sb.mean, [2**24, 2, 3], 0x4AAAAAAE),
        (sb.mean, [], 0x7FFFFFFF),
        (sb.max, [-0.0, 0.0], 0),
        (sb.min, [0.0, -0.0], 0x80000000),
        (sb.min, [1, -np.nan], 0x7FFFFFFF),
        (sb.sum, 3, 0x40400000),
    ],
)
def test_the_contracts_examples(home, call, values, expected):
    assert home.get(call(home.put(np.array(values, "float32")))).view("uint32") == expected


@pytest.mark.parametrize("pick", [lambda x: x.T, lambda x: x[1::2, 3:], lambda x: x[:, 5]])
def test_strides(home, pick):
    host = sample("float32", (64, 100))
    expected = nearest(sum(exact(pick(host))), "float64")
    assert_same_bits(home.get(sb.sum(pick(home.put(host)), dtype="float64")), expected)


def test_out_is_written_and_returned_and_sets_the_type(mutable_home):
    x = mutable_home.put(np.float32([2**24, 1]))
    table = mutable_home.put(np.zeros(3))
    out = table[1, ...]
    assert sb.sum(x, out=out) is out
    assert mutable_home.get(table).tolist() == [0, 2**24 + 1, 0]


def test_out_may_be_part_of_the_input(mutable_home):
    x = mutable_home.put(np.ones(100_000, "float32"))
    sb.sum(x, out=x[7, ...])
    assert mutable_home.get(x)[6:9].tolist() == [1, 100_000, 1]


def test_bad_calls_name_the_cause_and_leave_out_alone(mutable_home):
    x, out = mutable_home.put(np.float32([np.nan])), mutable_home.put(np.array(7, "float32"))
    with pytest.raises(TypeError, match="out has dtype float32, but the result has dtype float64"):
        sb.sum(x, dtype="float64", out=out)
    with pytest.raises(ValueError, match="x has no elements, so it has no max"):
        sb.max(x[:0], out=out)
    with pytest.raises(ValueError, match=r"out has shape \(1,\), but the result has shape \(\)"):
        sb.sum(x, out=out[None])
    with pytest.raises(TypeError, match="the sum of float32 cannot have dtype int64"):
        sb.sum(x, dtype=int)
    with pytest.raises(TypeError, match="dtype is 'float33', and must be one of bool, "):
        sb.sum(x, dtype="float33")
    with pytest.raises(ValueError, match="the result is NaN, which float4_e2m1fn cannot hold"):
        sb.sum(x, dtype="float4_e2m1fn")
    assert mutable_home.get(out) == 7


def test_a_result_whose_type_the_framework_lacks_is_a_view(home):
    if home.has("float6_e2m3fn"):
        pytest.skip("the framework has every type")
    total = sb.sum(home.put(np.float32([1, 0.5])), dtype="float6_e2m3fn")
    assert (total.dtype, tuple(total.shape)) == ("float6_e2m3fn", ())
    assert home.get(total.array) == 0b0_01_100
    assert home.get(sb.sum(total)) == 1.5
