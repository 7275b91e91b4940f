"""Times all-reduce: between processes beside Gloo, and between the streams of one GPU."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta

import samebits as sb
import samebits.torch.distributed as sbd
import torch
import torch.distributed as dist

# Each stream needs its own queue.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")

SIZES = [64, 2 << 10, 16 << 10, 300_004, 16 << 20]
DTYPES = [torch.float32, torch.bfloat16]
# By processes and bytes, of f32.
TARGETS = {(2, 16 << 10): 10, (2, 16 << 20): 2}


def _median_call(call: Callable[[], object], restore: Callable[[], object], times: int) -> float:
    """Every rank makes the calls. Each starts together, and with the same data."""
    seconds = []
    for _ in range(times):
        restore()
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _row(size: int, dtype: torch.dtype, nbytes: int, over_gloo: dist.ProcessGroup) -> str:
    torch.manual_seed(0)
    stack = torch.randn(size, nbytes // dtype.itemsize).to(dtype)
    own, token = stack[dist.get_rank()], torch.zeros(1)
    x = own.clone()
    sbd.all_reduce(x)
    assert torch.equal(x, stack.double().sum(0).to(dtype) if size == 2 else sb.sum(stack, axis=0))

    def restore() -> None:
        x.copy_(own)
        sbd.all_reduce(token)

    calls = [
        lambda: dist.all_reduce(x),
        lambda: sbd.all_reduce(x),
        lambda: sbd.all_reduce(x, group=over_gloo),
    ]
    times = 5 if nbytes > 1 << 20 else 40
    turns = [[_median_call(call, restore, times) for call in calls] for _ in range(5)]
    gloo, ours, ours_over_gloo = (1e6 * statistics.median(t) for t in zip(*turns, strict=True))
    target = TARGETS.get((size, nbytes), "") if dtype == torch.float32 else ""
    figures = f"{gloo:.0f} | {ours:.1f} | {gloo / ours:.2f} | {target} | {ours_over_gloo:.0f}"
    return f"| {size} | {dtype} | {nbytes} | {figures} |"


def _process(rank: int, size: int, folder: str) -> None:
    torch.set_num_threads(1)
    sb.set_num_threads(1)
    store, timeout = f"file://{folder}/store", timedelta(minutes=2)
    dist.init_process_group("gloo", store, timeout, world_size=size, rank=rank)
    over_gloo = dist.new_group()
    sbd.configure(over_gloo, shared_memory=False)
    for dtype in DTYPES:
        for nbytes in SIZES:
            row = _row(size, dtype, nbytes, over_gloo)
            if rank == 0:
                print(row, flush=True)
    dist.destroy_process_group()


def between_processes() -> None:
    print("| Processes | Type | Bytes | Gloo, us | Ours | Ratio | Target | Ours over Gloo |")
    for size in (2, 8):
        if size <= len(os.sched_getaffinity(0)):
            with tempfile.TemporaryDirectory() as folder:
                torch.multiprocessing.spawn(_process, (size, folder), size)


def _call_in_graphs(group: list[sb.Communicator], dtype: torch.dtype, nbytes: int) -> float:
    """The time of a call, of many in a graph for each rank. The first waits for all to start."""
    calls, size = 20 if nbytes > 1 << 20 else 500, len(group)
    inputs = torch.randn(size, nbytes // dtype.itemsize, device="cuda").to(dtype)
    outputs, streams, graphs = torch.empty_like(inputs), [torch.cuda.Stream() for _ in group], []
    for rank, x, out, stream in zip(group, inputs, outputs, streams, strict=True):
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], stream=stream):
            for _ in range(calls):
                rank.all_reduce(x, out=out)
    start, end, seconds = *(torch.cuda.Event(enable_timing=True) for _ in range(2)), []
    for _ in range(7):
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                start.record()
                graph.replay()
        end.record(streams[-1])
        torch.cuda.synchronize()
        seconds.append(start.elapsed_time(end) / 1e3 / calls)
    assert torch.equal(outputs, sb.sum(inputs, axis=0).expand_as(outputs))
    return statistics.median(seconds)


def between_streams() -> None:
    print("\n| Streams | Type | Bytes | Ours, us | Target |")
    for size in (2, 4, 8):
        group = sb.Communicator.group(size, gpus=[0] * size, timeout=10)
        for dtype in DTYPES:
            for nbytes in SIZES:
                seconds = _call_in_graphs(group, dtype, nbytes)
                target = 8 if (size, nbytes) == (8, 16 << 10) else ""
                print(f"| {size} | {dtype} | {nbytes} | {1e6 * seconds:.2f} | {target} |")


if __name__ == "__main__":
    between_processes()
    if torch.cuda.is_available():
        between_streams()
