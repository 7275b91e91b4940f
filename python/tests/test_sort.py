"""Sorts and top-k, in every framework."""

import math

import numpy as np
import pytest
import samebits as sb
from oracle import DTYPES, assert_same_bits, sample, skip_if_unknown


def reference(host, axis, descending):
    """Python's sort is stable in both directions."""

    def key(value):
        if isinstance(value, int):
            return value
        return (1, 0, 0) if math.isnan(value) else (0, value, math.copysign(1, value))

    def of_row(row):
        return sorted(range(len(row)), key=lambda index: key(row[index].item()), reverse=descending)

    wide = host if host.dtype.kind in "biu" else host.astype("float64")
    return np.apply_along_axis(of_row, axis, wide)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_has_the_reference_order(home, dtype):
    skip_if_unknown(dtype)
    if not home.has(dtype):
        pytest.skip("the framework lacks the type")
    host, others = sample(dtype, (5, 70)), np.arange(350, dtype="int16").reshape(5, 70)
    x = home.put(host)
    for axis, descending in [(-1, False), (1, True), (0, True)]:
        order = reference(host, axis, descending)
        expected = np.take_along_axis(host, order, axis)
        assert_same_bits(home.get(sb.sort(x, axis, descending)), expected)
        assert np.array_equal(home.get(sb.argsort(x, axis, descending)), order)
        keys, values = map(home.get, sb.sort_by_key(x, home.put(others), axis, descending))
        assert_same_bits(keys, expected)
        assert_same_bits(values, np.take_along_axis(others, order, axis))
        for k in [0, 1, host.shape[axis]]:
            top, indices = map(home.get, sb.topk(x, k, axis, largest=descending))
            assert_same_bits(top, expected.take(range(k), axis))
            assert np.array_equal(indices, order.take(range(k), axis))


def test_zeros_have_signs_and_nans_keep_their_bits(home):
    host = np.uint32([0xFFC00001, 0, 0x80000000, 0x7F800002, 0x7F800000, 1]).view("float32")
    x = home.put(host)
    assert_same_bits(home.get(sb.sort(x)), host[[2, 1, 5, 4, 0, 3]])
    assert home.get(sb.topk(x, 6)[1]).tolist() == [0, 3, 4, 5, 1, 2]


@pytest.mark.parametrize("shape", [(3_000_017,), (8, 151_936), (5000, 256), (200_000, 8)])
def test_large_inputs_with_ties(home, shape):
    host = np.random.default_rng(5).integers(1, 100_000, shape).astype("float32")
    x, order = home.put(host), np.argsort(-host, stable=True)
    assert_same_bits(home.get(sb.sort(x)), np.sort(host))
    assert np.array_equal(home.get(sb.argsort(x, descending=True)), order)
    assert np.array_equal(home.get(sb.topk(x, 7)[1]), order[..., :7])


def test_out_may_be_the_input():
    x = np.int64([3, 1, 2])
    assert sb.argsort(x, out=x) is x
    assert x.tolist() == [1, 2, 0]
    assert sb.sort(x, descending=True, out=x).tolist() == [2, 1, 0]


def test_bad_arguments_are_named(home):
    x = home.put(np.zeros((2, 3), "float32"))
    with pytest.raises(ValueError, match="k is 4, but the axis has only 3 elements"):
        sb.topk(x, 4)
    for k, error in [(-1, ValueError), (2**70, ValueError), (1.5, TypeError), (True, TypeError)]:
        with pytest.raises(error, match=f"k is {k}, "):
            sb.topk(x, k)
    with pytest.raises(np.exceptions.AxisError, match="axis 2"):
        sb.sort(x, 2)
    with pytest.raises(TypeError, match="axis is None, and must be an integer"):
        sb.argsort(x, None)
    with pytest.raises(ValueError, match="values"):
        sb.sort_by_key(x, home.put(np.zeros(3, "float32")))


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements():
    torch = pytest.importorskip("torch")
    length, marked = 2**32 + 1000, [5, 2**31 + 1, 2**32 + 7]
    if torch.cuda.mem_get_info()[0] < 11 * length:
        pytest.skip("needs 47 GB on the GPU")
    x = torch.ones(length, dtype=torch.uint8, device="cuda")
    x[marked], x[-1] = 9, 0
    assert sb.topk(x, 4)[1].tolist() == [*marked, 0]
    ordered = sb.sort(x)
    assert (ordered[:2].tolist(), ordered[-4:].tolist()) == ([0, 1], [1, 9, 9, 9])
    assert sb.sum(ordered) == sb.sum(x)
    order = sb.argsort(x)
    assert order[:2].tolist() == [length - 1, 0]
    assert order[-4:].tolist() == [length - 2, *marked]
    assert sb.sum(order).item() % 2**64 == length * (length - 1) // 2
    del x, ordered, order
    torch.cuda.empty_cache()
