"""Dask arrays give the in-memory bits."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import samebits as sb
from oracle import DTYPES, assert_same_bits, sample, skip_if_unknown

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
sbd = pytest.importorskip("samebits.dask")

NAMES = ["sum", "mean", "min", "max"]


def check(name, x, host, axis=None, split_every=None, **options):
    lazy = getattr(sbd, name)(x, axis, split_every=split_every, **options)
    expected = getattr(sb, name)(host, axis, **options)
    assert type(lazy._meta) is np.ndarray
    assert (lazy.dtype, lazy._meta.ndim) == (expected.dtype, expected.ndim)
    assert lazy.shape == expected.shape or np.isnan(lazy.shape).any()
    assert_same_bits(lazy.compute(), expected)


def cancelling(shape, dtype="float32"):
    """Rows whose large terms cancel over axis 0, so that any early rounding shows."""
    host = sample(dtype, shape)
    third = len(host) // 3
    host[:third] *= 2.0**70
    host[-third:] = -host[:third]
    return host


def random_chunks(random, shape):
    """Up to four chunks an axis, some of them empty."""
    cuts = [np.sort(random.integers(0, n + 1, random.integers(4))) for n in shape]
    return tuple(tuple(np.diff([0, *c, n]).tolist()) for c, n in zip(cuts, shape, strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_random_chunks_and_axes(name):
    random = np.random.default_rng(NAMES.index(name))
    for _ in range(60):
        shape = (random.choice([3, 40, 200]), *random.integers(1, 9, random.integers(3)))
        host = cancelling(shape, random.choice(["float32", "float64"]))
        axes = random.permutation(host.ndim)[: random.integers(host.ndim + 1)]
        axis = tuple((axes - host.ndim * random.integers(2, size=len(axes))).tolist())
        x = da.from_array(host, random_chunks(random, shape))
        split_every = [None, 2, 100, {0: 3}][random.integers(4)]
        with dask.config.set(scheduler="threads", num_workers=int(random.integers(1, 4))):
            check(name, x, host, axis, split_every, keepdims=bool(random.integers(2)))


@pytest.mark.parametrize("dtype", [*DTYPES, ">f4"])
def test_every_type(dtype):
    skip_if_unknown(dtype)
    host = sample(dtype, (300, 4))
    x = da.from_array(host, ((200, 1, 0, 99), 2))
    for name in NAMES:
        for axis in [None, 0, 1]:
            check(name, x, host, axis)


@pytest.mark.parametrize("chunks", [1, 100])
def test_output_types_and_special_values(chunks):
    host = np.full((200, 5), -0.0, "float32")
    host[3, 1:], host[150, 3] = [0, np.nan, np.inf, np.inf], -np.inf
    x = da.from_array(host, (chunks, 5))
    for name in NAMES:
        check(name, x, host, 0)
    check("mean", x, host, 0, dtype="bfloat16")
    host = sample("uint8", 200)
    for dtype in ["uint8", float]:
        check("sum", da.from_array(host, chunks), host, dtype=dtype)


@pytest.mark.parametrize("rows", [0, 6, 600])
@pytest.mark.parametrize("name", ["sum", "min", "max"])
def test_initial_counts_once(name, rows):
    host = sample("float32", (rows, 3))
    for initial in [3, -0.0, np.float32(0.1), np.nan, -np.inf]:
        check(name, da.from_array(host, (rows // 3 + 1, 2)), host, 0, initial=initial)
    host = sample("int16", rows)
    check(name, da.from_array(host, rows // 3 + 1), host, initial=-7)


def test_only_a_sum_needs_its_initial_to_fit():
    host = np.ones(4, "float32")
    x = da.from_array(host, 2)
    check("min", x, host, initial=0.1)
    for initial in [0.1, np.int64(2**24 + 1), 1e300]:
        with pytest.raises(ValueError, match="which float32 cannot hold exactly"):
            sbd.sum(x, initial=initial)


@pytest.mark.parametrize("name", NAMES)
def test_unknown_chunk_sizes(name):
    host = cancelling((300, 4))
    x = da.from_array(host, (50, 3))
    check(name, x[x > 2**60], host[host > 2**60])
    for axis in [0, 1]:
        check(name, x[x[:, 0] > 1], host[host[:, 0] > 1], axis)


@pytest.mark.parametrize("name", NAMES)
def test_no_axes(name):
    for host in [np.array(-0.0, "float32"), np.array(3, "int8"), sample("bfloat16", ())]:
        for keepdims in [False, True]:
            check(name, da.from_array(host), host, keepdims=keepdims)
    check(name, da.arange(5, chunks=2)[3], np.int64(3))
    check(name, da.from_delayed(dask.delayed(0.1), (), float), np.float64(0.1))


@pytest.mark.parametrize("name", NAMES)
def test_no_elements(name):
    host, ones = np.ones((0, 400), "float32"), da.ones(9, chunks=2)
    x = da.from_array(host, 100)
    check(name, x, host, 1)
    if name in ["sum", "mean"]:
        check(name, x, host, 0)
        check(name, ones[ones < 0], np.ones(0))
        return
    with pytest.raises(ValueError, match=f"x has no elements, so it has no {name}"):
        getattr(sbd, name)(x, 0)
    lazy = getattr(sbd, name)(ones[ones < 0])
    with pytest.raises(ValueError, match=f"x has no elements, so it has no {name}"):
        lazy.compute()


@pytest.mark.parametrize("name", NAMES)
def test_bad_calls_fail_before_anything_is_computed(name):
    call, x = getattr(sbd, name), da.from_delayed(dask.delayed(pytest.fail)(), (4, 4), "float32")
    call(x)
    with pytest.raises(np.exceptions.AxisError, match="axis -3 is out of range"):
        call(x, -3)
    with pytest.raises(ValueError, match="axis 0 is named twice"):
        call(x, (0, -2))
    with pytest.raises(TypeError, match=r"axis is 1\.0"):
        call(x, 1.0)
    with pytest.raises(TypeError, match="dtype"):
        call(x, dtype="int32")
    with pytest.raises(TypeError, match="complex64"):
        call(x.astype("complex64"))
    with pytest.raises(TypeError, match="masked array"):
        call(da.ma.masked_less(x, 0))
    with pytest.raises(TypeError, match=rf"numpy\.ndarray, not a Dask array: use samebits\.{name}"):
        call(np.ones(3))
    for split_every in [1, {0: 1}, {0: None}, "a"]:
        with pytest.raises(ValueError, match="must be an integer of at least 2"):
            call(x, split_every=split_every)
        with dask.config.set(split_every=split_every), pytest.raises(ValueError, match="at least"):
            call(x)


@pytest.mark.parametrize("chunks", [2, 100])
@pytest.mark.parametrize("name", NAMES)
def test_chunks_that_are_not_as_declared(name, chunks):
    x = da.ones(2 * chunks, dtype="float32", chunks=chunks)
    for change, message in [(np.ma.masked_array, "masked array"), (np.float64, "dtype float64")]:
        with pytest.raises(TypeError, match=message):
            getattr(sbd, name)(x.map_blocks(change, meta=x._meta)).compute()


def test_task_names_depend_on_the_call_alone():
    def names():
        x = da.ones((8, 8), dtype="float32", chunks=2)
        options = [{"axis": 0}, {"axis": 1}, {"keepdims": True}, {"dtype": "bfloat16"}]
        options += [{"dtype": "float16"}, {"initial": 0.0}, {"initial": -0.0}]
        lazy = [getattr(sbd, name)(x) for name in NAMES] + [sbd.sum(x, **o) for o in options]
        return [array.name for array in lazy]

    assert names() == names()
    assert len(set(names())) == len(names())


def all_tasks(lazy):
    graph = dict(lazy.dask)
    return graph, dict(zip(graph, dask.get(graph, list(graph)), strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_a_task_can_run_again_on_the_same_inputs(name):
    host = cancelling((400, 3))
    lazy = getattr(sbd, name)(da.from_array(host, ((100, 100, 5, 5, 190), 3)), 0, split_every=2)
    graph, results = all_tasks(lazy)
    before = {key: pickle.dumps(value) for key, value in results.items()}
    for key, task in graph.items():
        assert pickle.dumps(dask.get(results | {key: task}, key)) == before[key]
    assert {key: pickle.dumps(value) for key, value in results.items()} == before


def test_partial_results_are_small_and_counted():
    sizeof = pytest.importorskip("dask.sizeof").sizeof
    wide = da.zeros((6, 10_000), chunks=(1, -1)) + 1
    assert max(map(sizeof, all_tasks(sbd.sum(wide, 0))[1].values())) <= wide.nbytes
    tall = da.ones((1000, 100), chunks=(500, -1))
    sums = [v for v in all_tasks(sbd.sum(tall, 0))[1].values() if isinstance(v, sb.Accumulator)]
    assert [100 * 256 < sizeof(part) < tall.nbytes / 8 for part in sums] == [True, True]


def test_dask_is_optional():
    program = "import sys, samebits; assert 'dask' not in sys.modules; sys.modules['dask'] = None"
    command = [sys.executable, "-c", f"{program}; import samebits.dask"]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    assert "ImportError: samebits.dask needs Dask" in stderr


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_cupy_chunks(name):
    cupy, host = pytest.importorskip("cupy"), cancelling((300, 5))
    x = da.from_array(cupy.asarray(host), ((200, 0, 3, 97), 2), asarray=False)
    for axis in [None, 0, 1]:
        lazy = getattr(sbd, name)(x, axis, split_every=2)
        assert isinstance(lazy._meta, cupy.ndarray)
        assert_same_bits(lazy.compute().get(), getattr(sb, name)(host, axis))


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler serves its health routes even without a dashboard.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster, workers):
    cluster.scale(workers)
    with cluster.get_client() as client:
        client.wait_for_workers(workers, timeout=120)
        assert len(client.nthreads()) == workers
        yield client


@pytest.mark.parametrize("workers", [1, 3])
def test_a_cluster_of_processes(client):
    for host in [cancelling((600, 6)), sample("bfloat16", (600, 6))]:
        x = da.from_array(host, ((200, 0, 7, 193, 200), 4))
        cases = [(name, axis) for name in NAMES for axis in [None, 0, 1]]
        results = client.gather(client.compute([getattr(sbd, n)(x, axis) for n, axis in cases]))
        for (name, axis), result in zip(cases, results, strict=True):
            assert_same_bits(result, getattr(sb, name)(host, axis))


@pytest.mark.parametrize("workers", [3])
def test_a_worker_is_killed_midway(client, tmp_path):
    def load(chunk):
        """Kills the first worker to reach its fifth chunk, as one of three must with 30 chunks."""
        log = tmp_path / f"{os.getpid()}.loads"
        with log.open("a") as file:
            file.write(".")
        if log.stat().st_size == 5:
            try:
                (tmp_path / "victim").symlink_to(log)
            except FileExistsError:
                return chunk
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    host, before = cancelling((3000, 4)), set(client.run(os.getpid).values())
    x = da.from_array(host, (100, 4)).map_blocks(load, meta=host[:0, :0])
    results = client.gather(client.compute([getattr(sbd, name)(x, 0) for name in NAMES]))
    for name, result in zip(NAMES, results, strict=True):
        assert_same_bits(result, getattr(sb, name)(host, 0))

    victim = int((tmp_path / "victim").readlink().stem)
    assert victim in before - set(client.run(os.getpid).values())
    assert sum(log.stat().st_size for log in tmp_path.glob("*.loads")) > 30
