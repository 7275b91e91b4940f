"""Stopwatches. Each times a call and returns its seconds."""

import ctypes
import functools
import os
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from cases import Case
from data import dtype_name
from torch import Tensor

Stopwatch = Callable[[], float]

# `cargo xtask bench` builds the two libraries here.
LIBRARIES = Path(os.environ.get("SAMEBITS_BENCH_LIBRARIES", "target/bench"))


def _batched(repeat: Callable[[int], object], settle: Callable[[], object]) -> Stopwatch:
    """Times enough calls at once to outlast the clock's own cost."""

    def seconds(times: int) -> float:
        settle()
        start = time.perf_counter()
        repeat(times)
        return (time.perf_counter() - start) / times

    repeat(1)
    times = min(200, max(1, round(1e-3 / seconds(1))))
    return lambda: seconds(times)


def on_host(call: Callable[[Any], object], x: Any) -> Stopwatch:
    def repeat(times: int) -> None:
        for _ in range(times):
            call(x)

    on_gpu = isinstance(x, Tensor) and x.is_cuda
    return _batched(repeat, torch.cuda.synchronize if on_gpu else lambda: None)


def on_gpu(call: Callable[[Tensor], object], x: Tensor) -> Stopwatch:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream = torch.cuda.current_stream()

    def seconds() -> float:
        torch.cuda.synchronize()
        start.record(stream)
        call(x)
        end.record(stream)
        end.synchronize()
        return start.elapsed_time(end) / 1e3

    return seconds


def first_call(op: str, x: Tensor) -> float:
    """In a new process whose framework is ready, with the driver's cache of compiled PTX off."""
    program = f"""
import time, torch, samebits
x = torch.ones({tuple(x.shape)}, dtype={x.dtype}).cuda()
start = time.perf_counter()
samebits.{op}(x).cpu()
print(time.perf_counter() - start)
"""
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment))


class _Array(ctypes.Structure):
    _fields_ = (
        ("address", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.c_size_t * 4),
    )


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARIES.resolve() / f"lib{name}.so"))
    library.prepare.restype = ctypes.c_void_p
    library.repeat.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    return library


def _native_on_gpu(library: ctypes.CDLL, call: int) -> Stopwatch:
    time_once = _library("cub_peer").time_once
    time_once.restype = ctypes.c_double
    return lambda: time_once(library.repeat, ctypes.c_void_p(call))


def rust(case: Case, arrays: list[Tensor], threads: int) -> Stopwatch:
    """`arrays` are the inputs and then the outputs, all contiguous."""
    library, on_gpu = _library("samebits_bench"), case.device == "cuda"
    described = (_Array * len(arrays))(
        *((t.data_ptr(), dtype_name(t).encode(), t.ndim, tuple(t.shape)) for t in arrays)
    )
    numbers = (len(arrays), case.axes[0] if case.axes else -1, 0 if on_gpu else threads)
    call = library.prepare(case.op.encode(), described, *map(ctypes.c_ssize_t, numbers))
    if on_gpu:
        return _native_on_gpu(library, call)
    return _batched(lambda times: library.repeat(call, times), lambda: None)


def cub(peer: str, op: str, x: Tensor, out: Tensor) -> Stopwatch:
    library, name = _library("cub_peer"), f"{peer} {op} {dtype_name(x)}"
    source, result = (ctypes.c_void_p(t.data_ptr()) for t in (x, out))
    call = library.prepare(name.encode(), source, x.numel(), result)
    if not call:
        raise LookupError(f"cub_peer.cu has no case {name!r}")
    return _native_on_gpu(library, call)


def warp_min(x: Tensor, out: Tensor, ours: bool) -> Stopwatch:
    """A minimum for each warp, on PTX for sm_75."""
    library = _library("cub_warp_peer")
    with zipfile.ZipFile(Path(__file__).parents[1] / "xtask/probes/sm_75.zip") as probes:
        ptx = probes.read("probe_warp_min_bf16.ptx") if ours else None
    source, result = (ctypes.c_void_p(t.data_ptr()) for t in (x, out))
    call = library.prepare(ptx, source, x.numel(), result)
    if not call:
        raise RuntimeError("the probe did not load")
    return _native_on_gpu(library, call)
