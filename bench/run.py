"""Checks and times the cases of cases.toml beside their peers. `cargo xtask bench` runs this."""

import argparse
import dataclasses
import os
import re
import statistics
import time
from typing import Any

import cases
import clocks
import data
import operations
import samebits as sb
import torch
from cases import Case
from clocks import Stopwatch
from operations import tensors
from torch import Tensor

ALL_THREADS = sb.get_num_threads()


def thread_count(case: Case) -> int:
    return ALL_THREADS if case.threads == "all" else 1


def python_call(case: Case, call: Any, x: Any) -> Stopwatch:
    if case.device == "cuda" and case.clock == "work":
        stopwatch = clocks.on_gpu(call, x)
    else:
        stopwatch = clocks.on_host(call, x)

    def seconds() -> float:
        sb.set_num_threads(thread_count(case))
        return stopwatch()

    return seconds


def memory_speed(case: Case, x: Tensor, result: Any) -> Stopwatch:
    """Reading as many bytes with `torch.sum` or, for a large result, copying half of all bytes."""
    read, written = (
        sum(t.nbytes for t in tensors(value)) for value in (operations.of(case).prepare(x), result)
    )
    if written < read / 16:
        return python_call(case, torch.sum, torch.randn((read + written) // 4, device=x.device))
    source = torch.randn((read + written) // 8, device=x.device)
    return python_call(case, torch.empty_like(source).copy_, source)


def peer_stopwatch(case: Case, x: Tensor, result: Tensor) -> Stopwatch:
    operation = operations.of(case)
    match case.peer:
        case "cub" | "cub_gpu_to_gpu":
            return clocks.cub(case.peer, case.op, x, result)
        case "cub_sm_75":
            return clocks.warp_min(x, result, ours=False)
        case "memory":
            return memory_speed(case, x, result)
        case "normal_data":
            normal = data.make(dataclasses.replace(case, data="normal"))
            return python_call(case, operation.ours, normal)
        case "one_thread":
            return python_call(dataclasses.replace(case, threads="one"), operation.ours, x)
        case "even_places":
            even = operations.of(dataclasses.replace(case, places="even"))
            return python_call(case, even.ours, x)
        case "torch" | "deterministic":
            return python_call(case, operation.peers[case.peer], x)
        case _:
            return python_call(case, operation.peers[case.peer], data.as_numpy(x))


def measure(case: Case, seconds: float) -> tuple[float, float]:
    """The medians of our time and the peer's, which take turns."""
    operation, x = operations.of(case), data.make(case)
    argument = operation.prepare(x)
    result = operation.ours(argument)
    if case.api == "rust":
        result = torch.zeros_like(result)
        if case.op == "warp_min":
            ours = clocks.warp_min(x, result, ours=True)
        else:
            ours = clocks.rust(case.op, x, result, thread_count(case))
        ours()
    else:
        argument = data.as_numpy(x) if case.peer == "numpy" else argument
        ours = python_call(case, operation.ours, argument)
    if not operation.is_right(x, result):
        raise SystemExit(f"{case}: wrong result {result}")
    if case.clock == "first_call":
        return clocks.first_call(case.op, x), 1.0

    torch.set_num_threads(thread_count(case))
    stopwatches = (ours, peer_stopwatch(case, x, result))
    samples: tuple[list[float], list[float]] = ([], [])
    end = time.perf_counter() + seconds
    while len(samples[0]) < 6 or time.perf_counter() < end:
        for stopwatch, times in zip(stopwatches, samples, strict=True):
            if case.threads == "all":
                # The other side's idle threads spin for a while, on the cores that this one needs.
                time.sleep(0.02)
            # The first of each turn warms the caches and the clocks.
            times += [stopwatch() for _ in range(4)][1:]
    torch.set_num_threads(ALL_THREADS)
    return statistics.median(samples[0]), statistics.median(samples[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filter", nargs="?", default="", help="a regular expression on a row's name"
    )
    parser.add_argument("--group", default="targets", help='a group of cases.toml, or "all"')
    parser.add_argument("--seconds", type=float, default=0.3, help="time to spend on each row")
    arguments = parser.parse_args()

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    print(f"{os.cpu_count()} cores with {sb.get_simd()}; GPU: {gpu}; PyTorch {torch.__version__}\n")
    print(f"| {'Case':<56} | {'Peer':<14} | Peer, us | Ours, us |  Ratio | Target |      |")
    print(f"|{'-' * 58}|{'-' * 16}|---------:|---------:|-------:|-------:|------|")
    skipped = 0
    for case in cases.load():
        if arguments.group not in ("all", case.group) or not re.search(arguments.filter, str(case)):
            continue
        if case.device == "cuda" and gpu is None:
            skipped += 1
            continue
        ours, peer = measure(case, arguments.seconds)
        verdict = "" if case.target is None else "met" if peer / ours >= case.target else "MISS"
        times = " | ".join(f"{time * 1e6:8.{2 if time < 1e-4 else 0}f}" for time in (peer, ours))
        ratios = f"{peer / ours:6.2f} | {case.target or '':>6} | {verdict:<4}"
        print(f"| {case!s:<56} | {case.peer:<14} | {times} | {ratios} |", flush=True)
    if skipped:
        print(f"\n{skipped} cases were skipped for want of a GPU.")


if __name__ == "__main__":
    main()
