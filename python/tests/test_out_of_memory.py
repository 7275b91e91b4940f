"""Running out of memory at any step of a call is an error, after which the next call works."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import samebits as sb
from calls import (
    CALLS,
    ON_EVERY_DEVICE,
    Arguments,
    bits,
    bits_of_all,
    expected_bits,
    matrix,
    run_all,
)
from conftest import CuPy, Foreign, Torch


def refusals(calls, arguments, limit, error, step):
    """Gives each call ever more memory until it works. Returns its bits, and its failures."""
    results, failures = {}, dict.fromkeys(calls, 0)
    for name, call in calls.items():
        while name not in results:
            try:
                with limit(failures[name] * step):
                    result = call(arguments)
                results[name] = bits(result)
                del result
            except error:
                failures[name] += 1
                assert failures[name] < 200, f"{name} does not work again"
    return results, failures


def check_limits(calls, shape, put, limit, error):
    x = matrix(shape)
    expected, arguments = expected_bits(calls, x), Arguments(put(x), put).prepared()
    results, failures = refusals(calls, arguments, limit, error, x.nbytes // 2)
    assert results == expected
    # The second of these fails for its temporary memory too.
    assert 0 < failures["relu"] < failures["argsort"] < failures["sort_by_key"], failures


@contextmanager
def address_space(spare):
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def limit_the_host(shape):
    # Like any Rust program, samebits takes small amounts for granted. These holes serve them.
    blocks = [np.empty(size, "uint8") for _ in range(32) for size in (300_000, 2000)]
    del blocks[::2]
    # A communicator that gets no threads or shared memory says that its ranks could not meet.
    check_limits(CALLS, shape, np.array, address_space, (MemoryError, sb.CommunicatorError))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("shape", [(2**15, 16), (2, 2**18)])
def test_on_the_host(shape):
    # With these, glibc asks the system for each large block, and gives it back at once.
    variables = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": str(2**19)}
    variables |= {"SAMEBITS_NUM_THREADS": "3", "PYTHONPATH": os.pathsep.join(sys.path)}
    program = f"import {__name__} as tests; tests.limit_the_host({shape})"
    subprocess.run([sys.executable, "-c", program], env=os.environ | variables, check=True)


GPU_SHAPE = (2**8, 2**14)


@pytest.mark.gpu
def test_in_the_allocator_of_pytorch():
    home = Torch("cuda")
    cuda = home.torch.cuda

    @contextmanager
    def limit(spare):
        cuda.empty_cache()
        total = cuda.mem_get_info()[1]
        cuda.set_per_process_memory_fraction((cuda.memory_reserved() + spare) / total)
        try:
            yield
        finally:
            cuda.set_per_process_memory_fraction(1.0)

    # On a new stream, nothing that other tests have left in the cache can serve.
    with cuda.stream(cuda.Stream(priority=-1)):
        check_limits(ON_EVERY_DEVICE, GPU_SHAPE, home.put, limit, cuda.OutOfMemoryError)


@pytest.mark.gpu
def test_in_the_pool_of_cupy():
    home = CuPy()
    pool = home.cupy.cuda.MemoryPool()

    @contextmanager
    def limit(spare):
        pool.free_all_blocks()
        pool.set_limit(size=pool.total_bytes() + spare)
        try:
            yield
        finally:
            pool.set_limit(size=0)

    with home.cupy.cuda.using_allocator(pool.malloc):
        check_limits(ON_EVERY_DEVICE, GPU_SHAPE, home.put, limit, MemoryError)


@pytest.mark.gpu
@pytest.mark.large
def test_in_our_own_pool():
    home, x = Torch("cuda"), matrix((400, 1024))
    torch, expected = home.torch, expected_bits(ON_EVERY_DEVICE, x)

    def put(x):
        return Foreign(home.put(x))

    # More than the pool keeps.
    large = Arguments(Foreign(home.put(x).repeat(400, 1)), put)
    large.indices = Foreign(home.put(np.arange(1024)).expand(large.x.shape))
    # This loads the kernels.
    for call in ON_EVERY_DEVICE.values():
        call(large.prepared())
        torch.cuda.synchronize()
    torch.cuda.empty_cache()
    taken = torch.empty(torch.cuda.mem_get_info()[0] - 2**27, dtype=torch.uint8, device="cuda")
    failures = {}
    try:
        for name, call in ON_EVERY_DEVICE.items():
            try:
                call(large)
            except MemoryError as error:
                failures[name] = str(error)
    finally:
        del taken
        torch.cuda.empty_cache()
    assert failures.keys() >= {"relu", "softmax", "sort", "cumsum-rows", "scatter_add"}
    assert all("out of memory" in message and "cuda:0" in message for message in failures.values())
    assert bits_of_all(run_all(ON_EVERY_DEVICE, Arguments(put(x), put))) == expected
