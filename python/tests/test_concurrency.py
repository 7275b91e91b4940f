"""Every operation beside others: in threads, streams, graphs and forked processes."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import samebits as sb
from calls import (
    CALLS,
    ON_EVERY_DEVICE,
    QUEUED,
    Arguments,
    bits_of_all,
    expected_bits,
    matrix,
    run_all,
)
from conftest import CuPy, Torch

# Both are large enough for several CPU threads. GPU blocks share the rows of the second.
SHAPES = [(400, 1024), (4, 2**17)]


@pytest.fixture(autouse=True)
def four_threads():
    threads = sb.get_num_threads()
    sb.set_num_threads(4)
    yield
    sb.set_num_threads(threads)


def rotated(calls, steps):
    items = [*calls.items()]
    return dict(items[steps:] + items[:steps])


def check_threads(calls, count, work):
    """Runs `work(number, calls, x)` in `count` threads. Pairs make the same calls on other data."""
    inputs = [matrix(SHAPES[seed // 2], seed) for seed in range(min(count, 4))]
    expected = [expected_bits(calls, x) for x in inputs]
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        return work(number, rotated(calls, 7 * (number // 2)), inputs[number % 4])

    with ThreadPoolExecutor(count) as pool:
        for number, actual in enumerate(pool.map(run, range(count))):
            assert actual == expected[number % 4]


def test_the_table_has_every_operation():
    settings = {"get_num_threads", "set_num_threads", "get_simd", "set_simd", "simd_levels"}
    others = settings | {"gpu_count", "limit_ptx_target", "view"}
    functions = {name for name in sb.__all__ if name[0].islower()} - others
    assert {name.split("-")[0] for name in CALLS} == functions | {"Accumulator", "Communicator"}


def test_threads_on_the_cpu():
    check_threads(CALLS, 4, lambda _, calls, x: bits_of_all(run_all(calls, Arguments(x))))


@pytest.mark.gpu
@pytest.mark.parametrize("streams", [16, 2])
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_threads_on_streams(framework, streams):
    if framework == "torch":
        home = Torch("cuda")
        made = [home.torch.cuda.Stream() for _ in range(streams)]
        enter = home.torch.cuda.stream
    else:
        home = CuPy()
        made = [home.cupy.cuda.Stream(non_blocking=True) for _ in range(streams)]
        enter = lambda stream: stream  # noqa: E731

    def work(number, calls, x):
        with enter(made[number % streams]):
            return bits_of_all(run_all(calls, Arguments(home.put(x), home.put).prepared()))

    check_threads(ON_EVERY_DEVICE, 16, work)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", SHAPES)
def test_two_graphs_replay_at_once(shape):
    home, inputs = Torch("cuda"), [matrix(shape, seed) for seed in range(2)]
    cuda, expected = home.torch.cuda, [expected_bits(QUEUED, x) for x in inputs]
    arguments = [Arguments(home.put(x), home.put).prepared() for x in inputs]
    graphs, streams, results = (
        [cuda.CUDAGraph() for _ in inputs],
        [cuda.Stream() for _ in inputs],
        [],
    )
    for graph, own in zip(graphs, arguments, strict=True):
        with cuda.graph(graph):
            results.append(run_all(QUEUED, own))
    for order in [(1, 0), (0, 1)]:
        for own, which in zip(arguments, order, strict=True):
            own.x.copy_(home.put(inputs[which]))
        cuda.synchronize()
        for graph, stream in 3 * [*zip(graphs, streams, strict=True)]:
            with cuda.stream(stream):
                graph.replay()
        cuda.synchronize()
        assert [bits_of_all(own) for own in results] == [expected[which] for which in order]


def bits_on_the_cpu(x):
    return bits_of_all(run_all(CALLS, Arguments(x)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_while_other_threads_are_in_calls():
    x, done = matrix(SHAPES[0]), threading.Event()
    # In Python 3.11 a cached property takes a lock at its first use, which a child could inherit.
    expected, arguments = expected_bits(CALLS, x), Arguments(x).prepared()

    def keep_busy():
        while True:
            assert bits_of_all(run_all(CALLS, arguments)) == expected
            if done.is_set():
                return

    with ThreadPoolExecutor(2) as threads:
        busy = [threads.submit(keep_busy) for _ in range(2)]
        try:
            children = multiprocessing.get_context("fork").Pool(3)
        finally:
            done.set()
        with children:
            assert children.map_async(bits_on_the_cpu, 3 * [x]).get(timeout=120) == 3 * [expected]
        for thread in busy:
            thread.result()
