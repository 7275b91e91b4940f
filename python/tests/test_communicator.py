"""Communicators between threads and processes. `SAMEBITS_TEST_CALLS` lengthens the soak."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ranks
import samebits as sb
from conftest import HOMES
from oracle import DTYPES, assert_same_bits, exact, nearest, sample, skip_if_unknown

GPU = pytest.param(0, marks=pytest.mark.gpu, id="gpu")


def on_threads(communicators, work):
    with ThreadPoolExecutor(len(communicators)) as pool:
        return list(pool.map(work, communicators))


def stacked_result(stack, op):
    """By the reductions along an axis, which other tests compare with the oracle."""
    if op in ("min", "max") or stack.dtype == bool:
        return getattr(sb, "min" if op == "min" else "max")(stack, axis=0)
    return getattr(sb, op)(stack, axis=0, dtype=stack.dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type(dtype):
    skip_if_unknown(dtype)
    stack = sample(dtype, (3, 7, 401))
    ops = ["sum", "min", "max", *["mean"] * ("float" in dtype)]
    results = on_threads(
        sb.Communicator.group(3), lambda c: [c.all_reduce(stack[c.rank], op) for op in ops]
    )
    for of_rank in results:
        for op, result in zip(ops, of_rank, strict=True):
            assert_same_bits(result, stacked_result(stack, op))


def test_every_framework(home, request):
    stack, gpus = sample("float32", (2, 50)), [0] if "gpu" in request.node.name else None
    if gpus:
        (alone,) = sb.Communicator.group(1, gpus=gpus)
        return assert_same_bits(home.get(alone.all_reduce(home.put(stack[0]))), stack[0])
    means = [nearest(sum(exact(column)) / 2, "float32") for column in stack.T]
    group = sb.Communicator.group(2)
    for result in on_threads(group, lambda c: c.all_reduce(home.put(stack[c.rank]), "mean")):
        assert_same_bits(home.get(result), np.array(means))


def test_in_place_and_in_different_layouts():
    stack = sample("float64", (2, 30, 40))
    arrays = [stack[0].copy(), np.asfortranarray(stack[1])]
    group = sb.Communicator.group(2)
    results = on_threads(group, lambda c: c.all_reduce(arrays[c.rank], out=arrays[c.rank]))
    for result, array in zip(results, arrays, strict=True):
        assert result is array
        assert_same_bits(array, stack[0] + stack[1])


def test_accumulators(mutable_home):
    x = np.float32([[2**60, -0.0, np.inf], [1, -0.0, 1], [-(2**60), -0.0, 1]])
    parts = [sb.Accumulator("float32", 3).add(mutable_home.put(x[r : r + 1]), 0) for r in range(3)]
    merged = on_threads(sb.Communicator.group(3), lambda c: c.all_reduce(parts[c.rank]))
    for accumulator, part in zip(merged, parts, strict=True):
        assert accumulator is part
        assert_same_bits(mutable_home.get(part.sum()), np.float32([1, -0.0, np.inf]))
        assert part.to_bytes() == sb.Accumulator("float32", 3).add(x, 0).to_bytes()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.all_reduce([1], "mean"), TypeError, "mean takes floats, not int64"),
        (lambda c: c.all_reduce([1], "prod"), ValueError, 'op cannot be "prod"'),
        (lambda c: c.all_reduce([1.0], out=np.zeros(2)), ValueError, r"out has shape \(2,\)"),
        (lambda c: c.all_reduce([1], out=np.zeros(1)), TypeError, "out has dtype float64"),
        (lambda c: c.all_reduce(sb.Accumulator("int8"), "max"), ValueError, 'only "sum"'),
        (lambda c: sb.Communicator("x", -1, 2), ValueError, "rank is -1"),
        (lambda c: sb.Communicator("x", 0, 1, timeout=0), ValueError, "timeout is 0"),
        (lambda c: sb.Communicator.group(10**12), ValueError, "from 1 to 16"),
        (lambda c: sb.Communicator.group(2, gpus=[0]), ValueError, "there are 2 ranks"),
        (lambda c: sb.Communicator.group(2, gpus=[0, 99]), RuntimeError, "no usable GPU"),
        (lambda c: sb.Communicator("x", 1, 2, timeout=0.01), sb.CommunicatorError, "for rank 0"),
    ],
)
def test_bad_arguments(call, error, message):
    with sb.Communicator.group(1)[0] as alone:
        with pytest.raises(error, match=message):
            call(alone)
        assert alone.all_reduce([2]) == [2]
    with pytest.raises(ValueError, match="closed"):
        alone.all_reduce([2])


def special_codes(dtype, shape, random):
    """Any bits, among them -0, subnormals, all ones, NaN and infinities."""
    unsigned = np.dtype(f"u{np.dtype(dtype).itemsize}")
    ones, sign = np.iinfo(unsigned).max, 1 << (8 * unsigned.itemsize - 1)
    codes = random.integers(0, ones, shape, unsigned, endpoint=True)
    infinity = int(np.array(np.inf if "float" in dtype else 0).astype(dtype).view(unsigned))
    special = np.array([0, sign, 1, sign | 1, ones, ones - 1, infinity, sign | infinity], unsigned)
    codes = np.where(random.random(shape) < 0.3, random.choice(special, shape), codes)
    codes[0, random.integers(shape[1]) :][:64] = ones
    return codes.view(dtype)


def soak(name, rank, size, calls, gpu):
    home, common = HOMES["numpy" if gpu is None else "torch-gpu"](), np.random.default_rng(0)
    own, cases = np.random.default_rng(rank + 1), []
    for dtype in ["float64", "float32", "bfloat16", "float8_e5m2", "int16"]:
        stack = special_codes(dtype, (size, 150_000), common)
        for op in ["sum", "min", "max", *["mean"] * ("float" in dtype)]:
            cases.append((home.put(stack[rank]), op, stacked_result(stack, op)))
    with sb.Communicator(name, rank, size, gpu=gpu, timeout=100) as communicator:
        for _ in range(calls):
            x, op, expected = cases[common.integers(len(cases))]
            start = common.integers(1000)
            part = slice(start, start + int(2 ** (17.1 * common.random() ** 1.5)) - 1)
            if own.random() < 0.02:
                time.sleep(own.random() * 5e-4)
            result = home.get(communicator.all_reduce(x[part], op))
            assert result.tobytes() == expected[part].tobytes(), (op, x.dtype, part)
    return calls


@pytest.mark.parametrize("gpu", [None, GPU])
@pytest.mark.parametrize("size", [2, 3, 8])
def test_processes(size, gpu):
    calls = int(os.environ.get("SAMEBITS_TEST_CALLS", 300)) if gpu is None else 200
    assert ranks.run(soak, size, calls, gpu) == [calls] * size


def suffer(name, rank, size, signal_number, timeout, gpu):
    """Rank 1 gets a signal after the first call."""
    home = HOMES["numpy" if gpu is None else "torch-gpu"]()
    x, messages = home.put(np.ones(100_000, np.float32)), []
    with sb.Communicator(name + "-start", rank, size, gpu=gpu) as first:
        first.all_reduce([0])
    communicator = sb.Communicator(name, rank, size, gpu=gpu, timeout=timeout)
    assert (home.get(communicator.all_reduce(x)) == size).all()
    communicator.all_reduce([0])
    if rank == 1:
        os.kill(os.getpid(), signal_number)
    for _ in range(2):
        with pytest.raises(sb.CommunicatorError) as raised:
            [communicator.all_reduce(x), communicator.wait()]
        messages.append(str(raised.value))
    return messages


@pytest.mark.parametrize("gpu", [None, GPU])
def test_a_killed_rank(gpu):
    before = set(os.listdir("/dev/shm"))
    first, killed, last = ranks.run(suffer, 3, int(signal.SIGKILL), 400, gpu)
    assert killed == -signal.SIGKILL
    cause = "rank 1 exited, or closed the communicator"
    refusal = f"an earlier all-reduce failed, so the communicator takes no more calls: {cause}"
    assert first == last == [f"the all-reduce failed: {cause}", refusal]
    assert set(os.listdir("/dev/shm")) <= before


@pytest.mark.parametrize("gpu", [None, GPU])
def test_a_stopped_rank(gpu):
    processes = ranks.start(suffer, 2, int(signal.SIGSTOP), 3, gpu)
    try:
        (waiter,) = ranks.results(processes[:1])
    finally:
        processes[1].send_signal(signal.SIGCONT)
    for messages in [waiter, *ranks.results(processes[1:])]:
        assert all(message.endswith("rank 0 waited 3s for rank 1") for message in messages)


def shared_files():
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    return len(links), Path("/proc/self/maps").read_text().count("/memfd:samebits")


def test_closing_frees_everything():
    before, threads = shared_files(), len(os.listdir("/proc/self/task"))
    group = sb.Communicator.group(3)
    assert shared_files()[1] == before[1] + 3
    for communicator in group:
        communicator.close()
    assert shared_files() <= before
    time.sleep(0.05)
    assert len(os.listdir("/proc/self/task")) <= threads


def interrupt(name, rank, size):
    # A background job starts with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    waiter, other = sb.Communicator.group(2)
    for call in [lambda: waiter.all_reduce([1.0]), lambda: sb.Communicator(name, 0, 2)]:
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            call()
    with pytest.raises(sb.CommunicatorError) as raised:
        other.all_reduce([1.0])
    return str(raised.value)


def test_ctrl_c_ends_a_wait():
    assert ranks.run(interrupt, 1) == ["the all-reduce failed: rank 0 was interrupted"]


def close_in_a_handler(name, rank, size):
    (waiter, _absent), sums, seen = sb.Communicator.group(2), sb.Accumulator("int64").add([5]), []

    def handle(*_):
        with pytest.raises(RuntimeError, match="signal handler"):
            waiter.wait()
        seen.append(sums.sum().item())
        waiter.close()

    signal.signal(signal.SIGTERM, handle)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGTERM]).start()
    with pytest.raises(sb.CommunicatorError, match="rank 0 was interrupted"):
        waiter.all_reduce(sums)
    with pytest.raises(ValueError, match="closed"):
        waiter.wait()
    return seen


def test_a_signal_handler_can_save_and_close():
    assert ranks.run(close_in_a_handler, 1) == [[5]]


def test_closing_ends_another_threads_wait():
    waiter, _absent = sb.Communicator.group(2)
    threading.Timer(0.1, waiter.close).start()
    with pytest.raises((sb.CommunicatorError, ValueError), match=r"interrupted|closed"):
        waiter.all_reduce([1])


def fork(name, rank, size):
    communicator = sb.Communicator(name, rank, size)
    if (child := os.fork()) == 0:
        with pytest.raises(sb.CommunicatorError, match="forked"):
            communicator.all_reduce([1])
        communicator.close()
        os._exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), communicator.all_reduce([1]).item()


def test_a_forked_child_is_refused_and_harms_nothing():
    assert ranks.run(fork, 2) == [[7, 2]] * 2
