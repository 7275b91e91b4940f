"""No call keeps anything, whether it works or fails."""

import ctypes
import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import samebits as sb
from calls import CALLS, ON_EVERY_DEVICE, Arguments, matrix
from conftest import HOMES, Foreign, Torch

# Each fails at another depth, the first ones with the output and temporary memory in hand.
FAILING = [
    (IndexError, lambda a: sb.index_add(a.x, a.beyond, a.x, 1)),
    (ValueError, lambda a: sb.segment_sum(a.transposed, a.beyond)),
    (ValueError, lambda a: sb.cast(a.nan, "float4_e2m1fn")),
    (ValueError, lambda a: sb.sum(a.nan, dtype="float4_e2m1fn")),
    (ValueError, lambda a: sb.Accumulator("float32", 7).add(a.x)),
    (ValueError, lambda a: sb.Accumulator.from_bytes(b"SAMEBITS")),
    (ValueError, lambda a: sb.rms_norm(a.x, a.nan, eps=0)),
    (ValueError, lambda a: sb.topk(a.x, 1000)),
    (ValueError, lambda a: sb.sort(a.x, 5)),
    (TypeError, lambda a: sb.maximum(a.x, a.index)),
    (TypeError, lambda a: sb.quantize(a.index, "mxfp4")),
    (TypeError, lambda a: sb.cumsum(a.x, 0, dtype="int8")),
    (MemoryError, lambda a: sb.Accumulator("float64", 2**50)),
]
MALLINFO = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class MallocInfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in MALLINFO.split())


def gpu_bytes(kind):
    if kind == "torch-gpu":
        cuda = sys.modules["torch"].cuda
        cuda.synchronize()
        return cuda.memory_allocated() - cuda.mem_get_info()[0]
    if kind == "cupy-gpu":
        cupy = sys.modules["cupy"]
        cupy.cuda.runtime.deviceSynchronize()
        return cupy.get_default_memory_pool().used_bytes() - cupy.cuda.runtime.memGetInfo()[0]
    return 0


def holdings(kind, arrays):
    """What the process holds, each in units that the least leak would take."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = MallocInfo
    gc.collect()
    heap, shared = mallinfo(), [arrays[0].dtype, type(arrays[0]), np.dtype("int64")]
    return {
        "GPU memory": gpu_bytes(kind) / 256,
        "heap": (heap.uordblks + heap.hblkhd) / 32,
        "resident pages": int(Path("/proc/self/statm").read_text().split()[1]),
        "Python objects": sys.getallocatedblocks(),
        "files": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        **{f"references to {n}": sys.getrefcount(own) for n, own in enumerate(arrays + shared)},
    }


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        *((kind, 10_000) for kind in ["numpy", "torch", "dlpack"]),
        *(pytest.param(kind, 10_000, marks=pytest.mark.gpu) for kind in ["torch-gpu", "cupy-gpu"]),
        *(pytest.param(kind, 10**6, marks=pytest.mark.large) for kind in ["numpy", "torch"]),
        pytest.param("torch-gpu", 10**6, marks=[pytest.mark.gpu, pytest.mark.large]),
    ],
)
def test_calls_keep_nothing(kind, count):
    put = HOMES[kind]().put if kind in HOMES else lambda x: Foreign(x.copy())
    calls = ON_EVERY_DEVICE if kind.endswith("gpu") else CALLS
    a = Arguments(put(matrix((3, 8))), put).prepared()
    a.beyond, a.nan = put(np.arange(8) + 5), put(np.float32([np.nan]))
    arrays = [getattr(x, "array", x) for x in [*a.arrays, a.beyond, a.nan]]
    rounds = count // (3 * (len(calls) + len(FAILING))) + 1

    def held_after(rounds):
        for _ in range(rounds):
            for call in calls.values():
                call(a)
            for error, call in FAILING:
                with pytest.raises(error):
                    call(a)
        return holdings(kind, arrays)

    held = [held_after(own) for own in (2, rounds, rounds, rounds)]
    # Caches fill up, but a leak goes on. Those of malloc and the driver fill slowly.
    growth = {name: np.diff([own[name] for own in held]).min() for name in held[0]}
    growth["heap"] -= 500
    assert {name: own for name, own in growth.items() if own > rounds / 2} == {}


@pytest.mark.gpu
def test_our_own_pool_gets_its_memory_back():
    torch = Torch("cuda").torch
    x = Foreign(torch.full((2**25,), 2.0, device="cuda"))
    for _ in range(2 * torch.cuda.mem_get_info()[1] // x.array.nbytes):
        assert torch.from_dlpack(sb.sum(sb.relu(x))).item() == 2**26
