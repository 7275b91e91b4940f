"""Accumulators, in every framework."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import samebits as sb
from conftest import NumPy, Torch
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

NAN = np.uint32(0x7FFFFFFF).view("float32")


def column_sums(host, dtype, divisor=1):
    return np.array([nearest(sum(exact(column)) / divisor, dtype) for column in host.T], dtype)


def cancelling():
    host = sample("float32", (30, 4))
    host[0], host[-1] = 1e30, -1e30
    return host


def of_columns(x):
    return sb.Accumulator("float32", x.shape[1]).add(x, 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type(home, dtype):
    skip_if_unknown(dtype)
    host = sample(dtype, (40, 3))

    def put(x):
        return home.put(x) if home.has(dtype) else sb.view(home.put(x.view("uint8")), dtype)

    total = sb.Accumulator(dtype, 3).add(put(host[:7]), 0).add(put(host[7:20].T.copy()), -1)
    total.merge(sb.Accumulator(dtype, 3).add(put(host[20:]), 0))
    assert (total.dtype, total.shape) == (dtype, (3,))

    rounded = dtype if dtype in WIDE_FLOATS else "float32" if dtype in NARROW_FLOATS else "float64"
    assert_same_bits(home.get(total.mean()), column_sums(host, rounded, 40))
    assert_same_bits(home.get(total.sum("float32")), column_sums(host, "float32"))
    if "float" in dtype:
        assert_same_bits(home.get(total.sum()), column_sums(host, rounded))
    else:
        wide = "uint64" if dtype.startswith("u") and not isinstance(home, Torch) else "int64"
        wrapped = np.uint64([int(sum(exact(column))) % 2**64 for column in host.T])
        assert_same_bits(home.get(total.sum()), wrapped.view(wide))
    assert total.to_bytes() == sb.Accumulator(dtype, 3).add(host, 0).to_bytes()


def test_a_new_one_is_empty():
    total = sb.Accumulator(np.float32)
    assert repr(total) == "samebits.Accumulator('float32', ())"
    assert_same_bits(total.sum(), np.float32(0))
    assert_same_bits(total.mean(), NAN)
    assert sb.Accumulator("int8", (0, 3)).sum().shape == (0, 3)
    assert sys.getsizeof(sb.Accumulator("float64", 1000)) > 1000 * 2098 / 8


@pytest.mark.parametrize("axis", [None, (), -2, (2, 0)], ids=str)
def test_axis_forms(home, axis):
    host = sample("int16", (2, 3, 4))
    expected = host.sum(axis, "int64")
    total = sb.Accumulator("int16", expected.shape)
    assert total.add(home.put(host), axis) is total
    assert_same_bits(home.get(total.sum()), expected)


def test_special_values_survive_merging_and_bytes(home):
    first = of_columns(home.put(np.float32([[-0.0, -0.0, np.inf, np.inf, np.nan, 3e38]] * 2)))
    second = of_columns(home.put(np.float32([[-0.0, 0, 1, -np.inf, 1, -3e38]])))
    expected = np.float32([-0.0, 0, np.inf, NAN, NAN, 3e38])
    assert_same_bits(home.get(first.merge(second).sum()), expected)
    assert_same_bits(sb.Accumulator.from_bytes(first.to_bytes()).sum(), expected)


def test_merge_changes_only_its_own(home):
    host = cancelling()
    first, second = of_columns(home.put(host[:9])), of_columns(home.put(host[9:]))
    before = second.to_bytes()
    assert first.merge(second) is first
    assert second.to_bytes() == before
    assert_same_bits(home.get(first.sum()), column_sums(host, "float32"))


def test_merging_with_itself_doubles(home):
    host = cancelling()
    total = of_columns(home.put(host))
    total.merge(total)
    assert_same_bits(home.get(total.sum()), 2 * column_sums(host, "float32"))
    assert_same_bits(home.get(total.mean("float64")), column_sums(host, "float64", 30))


def test_out(mutable_home):
    host, table = cancelling(), mutable_home.put(np.zeros((4, 2)))
    total, out = of_columns(mutable_home.put(host)), table[:, 0]
    assert total.sum(out=out) is out
    total.mean(out=table[:, 1])
    with pytest.raises(ValueError, match=r"out has shape \(4, 2\)"):
        total.sum(out=table)
    expected = [column_sums(host, "float64", divisor) for divisor in [1, 30]]
    assert_same_bits(mutable_home.get(table), np.stack(expected, 1))


@pytest.mark.parametrize(
    "restore",
    [
        lambda total: pickle.loads(pickle.dumps(total)),
        copy.copy,
        copy.deepcopy,
        lambda total: sb.Accumulator.from_bytes(total.to_bytes()),
        lambda total: sb.Accumulator.from_bytes(bytearray(total.to_bytes())),
        lambda total: sb.Accumulator.from_bytes(memoryview(total.to_bytes())),
    ],
    ids=["pickle", "copy", "deepcopy", "bytes", "bytearray", "memoryview"],
)
def test_a_restored_one_is_numpys_and_goes_on_alone(home, restore):
    host = cancelling()
    total = of_columns(home.put(host[:9]))
    restored, before = restore(total), total.to_bytes()
    assert restored.to_bytes() == before
    assert isinstance(restored.sum(), np.ndarray)
    restored.add(home.put(host[9:]), 0)
    assert_same_bits(home.get(restored.mean()), column_sums(host, "float32", 30))
    assert total.to_bytes() == before


def test_damaged_bytes_are_refused():
    data = of_columns(cancelling()).to_bytes()
    cut = [data[:end] for end in range(len(data))]
    flipped = [start + bytes([data[len(start)] ^ 1]) + data[len(start) + 1 :] for start in cut]
    for damaged in [*cut, *flipped, data + b"\0"]:
        with pytest.raises(ValueError, match="accumulator"):
            sb.Accumulator.from_bytes(damaged)
    with pytest.raises(TypeError, match="bytes-like"):
        sb.Accumulator.from_bytes("SAMEBITS")


def test_bad_calls_name_the_cause_and_change_nothing(home):
    x = home.put(cancelling())
    total = of_columns(x)
    before = total.to_bytes()
    with pytest.raises(TypeError, match="has dtype float32 and x has dtype float64"):
        total.add(np.ones((2, 4)), 0)
    with pytest.raises(ValueError, match=r"has shape .30.*, but the accumulator has shape .4"):
        total.add(x, 1)
    with pytest.raises(np.exceptions.AxisError, match="axis 2 is out of range"):
        total.add(x, 2)
    with pytest.raises(TypeError, match="masked array"):
        total.add(np.ma.masked_array(cancelling()), 0)
    with pytest.raises(TypeError, match="has dtype float32 and other has dtype float16"):
        total.merge(sb.Accumulator("float16", 4))
    with pytest.raises(ValueError, match="other has shape"):
        total.merge(sb.Accumulator("float32", (4, 1)))
    with pytest.raises(TypeError, match="Accumulator"):
        total.merge(x)
    with pytest.raises(TypeError, match="the mean of float32 cannot have dtype int64"):
        total.mean(int)
    assert total.to_bytes() == before
    assert home.get(total.sum()).shape == (4,)


def test_bad_types_and_shapes():
    with pytest.raises(TypeError, match="dtype is 'complex64'"):
        sb.Accumulator("complex64")
    for shape in [-1, 1.5, (2, -1)]:
        with pytest.raises(ValueError, match="must be a length or a tuple of lengths"):
            sb.Accumulator("float32", shape)
    with pytest.raises(ValueError, match="too large"):
        sb.Accumulator("float32", (2**40, 2**40))
    with pytest.raises(ValueError, match="NaN, which float4_e2m1fn cannot hold"):
        sb.Accumulator("float32").mean("float4_e2m1fn")


@pytest.mark.parametrize("device", [None, "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_follows_its_latest_input(home, device):
    other, host = Torch(device) if device else NumPy(), cancelling()
    total = sb.Accumulator("float32", 4)
    for end, place in [(10, home), (20, other), (30, home)]:
        total.add(place.put(host[end - 10 : end]), 0)
        assert_same_bits(place.get(total.sum()), column_sums(host[:end], "float32"))

    first, second = of_columns(home.put(host[:9])), of_columns(other.put(host[9:]))
    assert_same_bits(home.get(first.merge(second).sum()), column_sums(host, "float32"))
    assert_same_bits(other.get(second.sum()), column_sums(host[9:], "float32"))
    fresh = sb.Accumulator("float32", 4).merge(first)
    assert_same_bits(home.get(fresh.sum()), column_sums(host, "float32"))


def test_threads_share_one(home):
    host = sample("int32", (50_000, 2))
    x, total = home.put(host), sb.Accumulator("int32", 2)

    def work(step):
        if step % 2:
            return total.add(x, 0).to_bytes()
        return total.merge(sb.Accumulator("int32", 2).add(x, 0)).mean()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert_same_bits(home.get(total.sum()), 40 * host.sum(0, "int64"))


def test_opposite_merges_do_not_deadlock():
    pair = [sb.Accumulator("float64", 2000) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda step: pair[step % 2].merge(pair[1 - step % 2]), range(100)))
    assert not pair[0].sum().any()


@pytest.mark.gpu
def test_each_replay_of_a_graph_adds():
    home, host = Torch("cuda"), cancelling()
    x, graph = home.put(host[:10]), home.torch.cuda.CUDAGraph()
    # It moves to the GPU before the capture, or each replay would clear it.
    total = of_columns(x)
    with home.torch.cuda.graph(graph):
        means = total.add(x, 0).mean()
    for end in [20, 30]:
        x.copy_(home.put(host[end - 10 : end]))
        graph.replay()
        assert_same_bits(home.get(means), column_sums(host[:end], "float32", end))
    assert total.to_bytes() == of_columns(host).to_bytes()


@pytest.mark.gpu
def test_one_made_in_a_graph_starts_afresh_in_each_replay():
    home, host = Torch("cuda"), cancelling()
    x, graph = home.put(host), home.torch.cuda.CUDAGraph()
    with home.torch.cuda.graph(graph):
        sums = of_columns(x[:9]).add(x[9:], 0).sum()
    for scale in [1, 2, 4]:
        x.copy_(home.put(host * scale))
        graph.replay()
        assert_same_bits(home.get(sums), column_sums(host * scale, "float32"))


@pytest.mark.gpu
def test_work_joins_a_side_stream_and_only_bytes_wait():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(side := torch.cuda.Stream()):
        x = torch.empty((4096, 4), device="cuda").fill_(0)
        total = of_columns(x)
        total.sum()
        torch.cuda._sleep(400_000_000)
        sums = total.add(x.fill_(1), 0).sum()
        assert not side.query()
        assert sb.Accumulator.from_bytes(total.to_bytes()).mean().tolist() == [0.5] * 4
        assert sums.tolist() == [4096] * 4
