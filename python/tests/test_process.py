"""Settings, threads and forks."""

import concurrent.futures
import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import samebits as sb
from oracle import assert_same_bits, sample

LARGE = sample("float32", 2**22)


@pytest.fixture(autouse=True)
def restore_settings():
    threads, simd = sb.get_num_threads(), sb.get_simd()
    yield
    sb.set_num_threads(threads)
    sb.set_simd(simd)


def run(program, **variables):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_settings_change_no_bit():
    expected = sb.sum(LARGE, dtype="float64")
    for threads, level in enumerate(sb.simd_levels(), 1):
        sb.set_num_threads(threads)
        sb.set_simd(level)
        assert (sb.get_num_threads(), sb.get_simd()) == (threads, level)
        assert_same_bits(sb.sum(LARGE, dtype="float64"), expected)


@pytest.mark.parametrize("count", [0, -1, 10**30])
def test_bad_thread_counts(count):
    with pytest.raises(ValueError, match="the thread count cannot be"):
        sb.set_num_threads(count)


def test_a_thread_count_may_be_any_integer():
    before = sb.get_num_threads()
    sb.set_num_threads(np.int64(3))
    count = sb.get_num_threads()
    sb.set_num_threads(before)
    assert count == 3
    with pytest.raises(TypeError):
        sb.set_num_threads(2.0)


def test_environment_variables():
    program = "import samebits as sb; print(sb.get_num_threads(), sb.get_simd())"
    assert run(program, SAMEBITS_NUM_THREADS="3", SAMEBITS_SIMD="baseline").stdout == "3 baseline\n"
    for name in ["SAMEBITS_NUM_THREADS", "SAMEBITS_SIMD", "SAMEBITS_PTX_TARGET"]:
        assert f"ValueError: {name} is 'many'" in run(program, **{name: "many"}).stderr


def test_numpy_is_the_only_dependency():
    program = """
import sys
sys.modules.update(dict.fromkeys(["torch", "jax", "cupy", "ml_dtypes"]))
import samebits as sb
print(sb.sum([1.0, 2.0]), sb.sum([1.0], dtype="bfloat16"))
"""
    assert run(program).stdout == "3.0 samebits.view(np.uint16(16256), 'bfloat16')\n"


def sum_of_large():
    return sb.sum(LARGE)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_a_fork():
    sb.set_num_threads(4)
    expected = sum_of_large()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_same_bits(pool.apply_async(sum_of_large).get(timeout=60), expected)


def test_flush_to_zero_changes_nothing():
    torch = pytest.importorskip("torch")
    subnormals = np.ones(2**21, "uint32").view("float32")
    assert torch.set_flush_denormal(True)
    try:
        assert sb.sum(subnormals).view("uint32") == 2**21
    finally:
        torch.set_flush_denormal(False)


def test_many_python_threads(home):
    x = home.put(LARGE)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for total in pool.map(sb.sum, [x] * 64):
            assert_same_bits(home.get(total), sb.sum(LARGE))


def test_long_calls_release_the_gil():
    """No switch is forced, so the other thread runs only if a call lets it."""
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(sb.sum(LARGE) is not None and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
