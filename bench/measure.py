"""Checks and times one case beside its peer."""

import contextlib
import dataclasses
import statistics
import time
from typing import Any

import clocks
import data
import operations
import samebits as sb
import torch
from cases import Case
from checks import tensors
from clocks import Stopwatch
from torch import Tensor

ALL_THREADS = sb.get_num_threads()


@dataclasses.dataclass(frozen=True)
class Times:
    """Medians, in seconds."""

    peer_name: str
    peer: float
    ours: float


def _thread_count(case: Case) -> int:
    return ALL_THREADS if case.threads == "all" else 1


def _python_call(case: Case, call: Any, x: Any) -> Stopwatch:
    if case.device == "cuda" and case.clock == "work":
        stopwatch = clocks.on_gpu(call, x)
    else:
        stopwatch = clocks.on_host(call, x)

    def seconds() -> float:
        sb.set_num_threads(_thread_count(case))
        return stopwatch()

    return seconds


def _memory_speed(case: Case, x: Tensor, result: Any) -> Stopwatch:
    """Reading as many bytes with `torch.sum` or, for a large result, copying half of all bytes."""
    read, written = (
        sum(t.nbytes for t in tensors(value)) for value in (operations.of(case).prepare(x), result)
    )
    if written < read / 16:
        return _python_call(case, torch.sum, torch.randn((read + written) // 4, device=x.device))
    source = torch.randn((read + written) // 8, device=x.device)
    return _python_call(case, torch.empty_like(source).copy_, source)


def _peer_stopwatch(case: Case, peer: str, x: Tensor, result: Tensor) -> Stopwatch:
    operation = operations.of(case)
    match peer:
        case "cub" | "cub_gpu_to_gpu":
            return clocks.cub(peer, case.op, x, result)
        case "cub_sm_75":
            return clocks.warp_min(x, result, ours=False)
        case "memory":
            return _memory_speed(case, x, result)
        case "python":
            return _python_call(case, operation.ours, operation.prepare(x))
        case "normal_data":
            normal = data.make(dataclasses.replace(case, data="normal"))
            return _python_call(case, operation.ours, normal)
        case "one_thread":
            return _python_call(dataclasses.replace(case, threads="one"), operation.ours, x)
        case "even_places":
            even = operations.of(dataclasses.replace(case, places="even"))
            return _python_call(case, even.ours, x)
        case "torch" | "deterministic":
            return _python_call(case, operation.peers[peer], x)
        case "widened":
            wide = torch.bfloat16 if x.is_floating_point() else torch.float32
            return _python_call(case, lambda x: operation.peers["torch"](x.to(wide)), x)
        case _:
            return _python_call(case, operation.peers[peer], data.as_numpy(x))


def _fastest_peer(case: Case, x: Tensor, result: Tensor) -> tuple[str, Stopwatch]:
    """Where PyTorch refuses the type, it gets a cast first."""
    found: dict[str, Stopwatch] = {}
    is_numpy_worth_a_try = case.device == "cpu" and (case.size < 2**22 or case.is_native_to_numpy)
    for peer in ["torch", "widened"] + ["numpy"] * is_numpy_worth_a_try:
        if peer != "widened" or not found:
            with contextlib.suppress(RuntimeError, TypeError, ValueError, KeyError):
                stopwatch = _peer_stopwatch(case, peer, x, result)
                stopwatch()
                found[peer] = stopwatch
    return min(found.items(), key=lambda item: min(item[1](), item[1]()))


def _take_turns(case: Case, stopwatches: tuple[Stopwatch, ...], seconds: float) -> list[float]:
    samples: list[list[float]] = [[] for _ in stopwatches]
    start = time.perf_counter()
    while time.perf_counter() - start < seconds * (4 if len(samples[0]) < 6 else 1):
        for stopwatch, times in zip(stopwatches, samples, strict=True):
            if case.threads == "all":
                # The other side's idle threads spin for a while, on the cores that this one needs.
                time.sleep(0.02)
            # The first of each turn warms the caches and the clocks.
            first = stopwatch()
            times += [stopwatch() for _ in range(3 if first < 0.05 else 1)]
    return [statistics.median(times) for times in samples]


def measure(case: Case, seconds: float) -> Times:
    sb.set_num_threads(ALL_THREADS)
    torch.set_num_threads(ALL_THREADS)
    operation, x = operations.of(case), data.make(case)
    argument = operation.prepare(x)
    result = operation.ours(argument)
    if case.api == "rust":
        for output in tensors(result):
            output.view(-1).view(torch.uint8).zero_()
        if case.op == "warp_min":
            ours = clocks.warp_min(x, result, ours=True)
        else:
            arrays = [*operation.inputs(argument), *tensors(result)]
            ours = clocks.rust(case, arrays, _thread_count(case))
        ours()
    if not operation.is_right(x, result):
        raise ArithmeticError("the result is wrong")
    if case.clock == "first_call":
        return Times(case.peer, 1.0, clocks.first_call(case.op, x))

    torch.set_num_threads(_thread_count(case))
    if case.peer == "fastest":
        name, peer = _fastest_peer(case, x, result)
    else:
        name, peer = case.peer, _peer_stopwatch(case, case.peer, x, result)
    if case.api == "python":
        ours = _python_call(case, operation.ours, data.as_numpy(x) if name == "numpy" else argument)
    return Times(name, *_take_turns(case, (peer, ours), seconds))
