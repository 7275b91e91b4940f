"""Cumulative sums, segments and scatters, in every framework."""

from itertools import accumulate, pairwise

import numpy as np
import pytest
import samebits as sb
from oracle import DTYPES, WIDE_FLOATS, assert_same_bits, exact, nearest, sample, skip_if_unknown


def rounded(values, dtype):
    return np.array([nearest(value, dtype) for value in values])


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_results_are_exact(home, dtype):
    host, initial = sample(dtype, 60), sample(dtype, 4, seed=1)
    x, values = home.put(host), exact(host)
    assert_same_bits(home.get(sb.cumsum(x)), rounded(accumulate(values), dtype))
    later = rounded([sum(values[first + 1 :]) for first in range(60)], dtype)
    assert_same_bits(home.get(sb.cumsum(x, exclusive=True, reverse=True)), later)

    offsets = np.int32([2, 9, 9, 60])
    sums = rounded([sum(values[start:end]) for start, end in pairwise(offsets)], dtype)
    assert_same_bits(home.get(sb.segment_sum(x, home.put(offsets))), sums)

    index = np.arange(60) % 3
    totals = [old + sum(values[slot::3]) * (slot < 3) for slot, old in enumerate(exact(initial))]
    for add in [sb.index_add, sb.scatter_add]:
        result = add(home.put(initial), home.put(index), x)
        assert_same_bits(home.get(result), rounded(totals, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_agrees_with_the_reductions(home, dtype):
    skip_if_unknown(dtype)
    if not home.has(dtype):
        pytest.skip("the framework lacks the type")
    host = sample(dtype, (9, 4))
    x, offsets = home.put(host), home.put(np.int64([0, 9]))
    assert_same_bits(home.get(sb.cumsum(x, 0))[-1], home.get(sb.sum(x, 0)))
    pairs = [(sb.segment_sum, sb.sum), (sb.segment_min, sb.min), (sb.segment_max, sb.max)]
    for of_segments, of_all in pairs:
        assert_same_bits(home.get(of_segments(x, offsets))[0], home.get(of_all(x, 0)))
    total = sb.max(x, 0) if dtype == "bool" else sb.sum(x, 0, dtype=dtype)
    added = sb.index_add(home.put(host[:1]), home.put(np.zeros(8, "int32")), home.put(host[1:]))
    assert_same_bits(home.get(added)[0], home.get(total))


def test_the_examples_of_the_contract(home):
    sums = sb.cumsum(home.put(np.float16([2048, 1, 1, 1, 1])))
    assert home.get(sums).tolist() == [2048, 2048, 2050, 2052, 2052]
    x, empty = home.put(np.float32([-0.0])), home.put(np.int64([1, 1]))
    for call, identity in [
        (sb.segment_sum, 0),
        (sb.segment_min, np.inf),
        (sb.segment_max, -np.inf),
    ]:
        assert_same_bits(home.get(call(x, empty)), np.float32([identity]))


@pytest.mark.parametrize("shape", [(2_000_003,), (30_000, 70)])
def test_large_inputs_have_the_bits_of_one_thread_in_any_order(home, shape):
    random = np.random.default_rng(6)
    host = (random.standard_normal(shape) * 2.0 ** random.integers(-30, 30, shape)).astype("f4")
    index = (random.random(shape[0]) ** 6 * 5000).astype("int64")
    zeros, order = np.zeros((5000, *shape[1:]), "float32"), np.argsort(index)
    offsets = np.searchsorted(index[order], np.arange(5001))
    sums = np.stack([sb.sum(host[order[start:end]], 0) for start, end in pairwise(offsets)])
    assert_same_bits(home.get(sb.index_add(*map(home.put, [zeros, index, host]))), sums)
    assert_same_bits(home.get(sb.segment_sum(home.put(host[order]), home.put(offsets))), sums)
    prefixes = home.get(sb.cumsum(home.put(host), 0))
    for end in [1, 4097, 20_000, len(host)]:
        assert_same_bits(prefixes[end - 1], sb.sum(host[:end], 0))
    assert (np.diff(home.get(sb.cumsum(home.put(abs(host)), 0)), axis=0) >= 0).all()


def test_indexing_is_that_of_pytorch():
    torch = pytest.importorskip("torch")
    x, source = torch.arange(60).reshape(3, 4, 5), torch.arange(120).reshape(4, 5, 6)
    index = torch.arange(24).reshape(2, 3, 4) % 3
    for axis in [0, 1, -1]:
        expected = torch.scatter_add(x, axis, index, source)
        assert torch.equal(sb.scatter_add(x, index, source, axis), expected)
        slices = torch.tensor([2, 0, 2, 1, 1])[: x.shape[axis]]
        assert torch.equal(sb.index_add(x, slices, x, axis), torch.index_add(x, axis, slices, x))


def test_arrays_without_axes_or_indices():
    assert_same_bits(sb.cumsum(np.float32(3)), np.float32(3))
    assert_same_bits(sb.cumsum(3.0, exclusive=True), np.float64(0))
    for add in [sb.index_add, sb.scatter_add]:
        assert_same_bits(add(np.float32(3), 0, np.float32(1)), np.float32(4))
        assert add([1.0, 2.0], 1, 5.0).tolist() == [1, 7]
        assert add([1.0, 2.0], [], []).tolist() == [1, 2]
    assert sb.scatter_add([[1, 2]], [], [[3, 4]]).tolist() == [[1, 2]]


def test_out_may_be_the_input(mutable_home):
    x, index = mutable_home.put(np.float32([1, 2, 4])), mutable_home.put(np.int64([2, 0, 0]))
    assert sb.index_add(x, index, x, out=x) is x
    assert mutable_home.get(sb.cumsum(x, out=x)).tolist() == [7, 9, 14]


def test_bad_arguments_are_named_and_leave_out_untouched(mutable_home):
    put = mutable_home.put
    x, out = put(np.float32([1, 2, 4])), put(np.float32([7, 7, 7]))
    with pytest.raises(IndexError, match="index has -1 at position 2"):
        sb.index_add(x, put(np.int64([0, 1, -1])), x, out=out)
    with pytest.raises(IndexError, match="index has 3 at position 0"):
        sb.scatter_add(x, put(np.int32([3])), x, out=out)
    with pytest.raises(ValueError, match="offsets has 1 at position 2, which is less than the 2"):
        sb.segment_sum(x, put(np.int64([0, 2, 1, 3])), out=out)
    with pytest.raises(ValueError, match="offsets has 4 at position 3"):
        sb.segment_max(x, put(np.int64([0, 1, 2, 4])), out=out)
    assert mutable_home.get(out).tolist() == [7, 7, 7]
    with pytest.raises(TypeError, match="index has dtype float32"):
        sb.index_add(x, x, x)
    with pytest.raises(TypeError, match="source has dtype float64"):
        sb.index_add(x, put(np.int64([0])), put(np.float64([1])))
    with pytest.raises(ValueError, match="x has 2 axes, so axis must name one"):
        sb.cumsum(put(np.zeros((2, 2))))


@pytest.mark.gpu
def test_a_bad_index_in_a_replay_fails_the_next_call():
    torch = pytest.importorskip("torch")
    source, index = torch.ones(20_000, device="cuda"), torch.arange(20_000, device="cuda") % 4
    zeros, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        totals = sb.index_add(zeros, index, source)
        prefixes = sb.cumsum(source)
    for value in [1, 2]:
        source.fill_(value)
        graph.replay()
        assert (totals.tolist(), prefixes[-1].item()) == ([5000 * value] * 4, 20_000 * value)
    index[77] = 4
    graph.replay()
    assert totals.tolist() == [10_000] * 4
    with pytest.raises(IndexError, match=r"replayed.*index has 4 at position 77"):
        sb.sum(zeros)
    assert sb.sum(zeros).item() == 0


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements():
    torch = pytest.importorskip("torch")
    length = 2**32 + 1000
    if torch.cuda.mem_get_info()[0] < 16 * length:
        pytest.skip("needs 69 GB on the GPU")
    ones = torch.ones(1, dtype=torch.uint8, device="cuda").expand(length)
    prefixes = sb.cumsum(ones, dtype="float64")
    assert prefixes[[0, 2**31, -1]].tolist() == [1, 2**31 + 1, length]
    del prefixes
    offsets = torch.tensor([1, 2**32 + 5, length], device="cuda")
    assert sb.segment_sum(ones, offsets).tolist() == [2**32 + 4, 995]
    index = torch.ones(1, dtype=torch.int32, device="cuda").expand(length)
    assert sb.index_add(ones[:2], index, ones).tolist() == [1, (length + 1) % 256]
    torch.cuda.empty_cache()
