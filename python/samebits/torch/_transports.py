"""Choosing what moves the bytes of a process group's all-reduce."""

import hashlib
import math
import os
import secrets
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import samebits as sb
from samebits.torch._backend import Backend

# The machine of a process that cannot meet others in a Communicator, or is not to.
_NO_MACHINE = -1


def _machine() -> int:
    """Equal for processes that can meet in a Communicator."""
    if sys.platform != "linux":
        return _NO_MACHINE
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    identity = f"{boot} {os.uname().nodename} {os.readlink('/proc/self/ns/net')} {os.geteuid()}"
    return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:7])


class _FailureLatch:
    """Once a `CommunicatorError` has passed through it, it lets no call in."""

    def __init__(self) -> None:
        self._failure: str | None = None

    def __enter__(self) -> None:
        if self._failure:
            raise sb.CommunicatorError(f"the group takes no more calls, as {self._failure}")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, sb.CommunicatorError):
            self._failure = str(error)


class Transports:
    """Those of one process group. It holds no reference to that, so that both go together."""

    def __init__(self) -> None:
        self._backend = Backend()
        self.configure(600.0, shared_memory=True)

    def configure(self, timeout: float, shared_memory: bool) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout is {timeout}, and must be a positive number of seconds")
        self._backend.timeout, self._shared_memory = timeout, shared_memory
        # For the CPU (None) and each GPU. Where that is None, the backend serves.
        self._communicators: dict[int | None, sb.Communicator | None] = {}
        self._latch = _FailureLatch()

    def all_reduce(
        self, group: dist.ProcessGroup, x: torch.Tensor | sb.Accumulator, op: str
    ) -> None:
        out = x if isinstance(x, torch.Tensor) else None
        gpu = out.get_device() if out is not None and out.is_cuda else None
        with self._latch:
            if gpu not in self._communicators:
                self._communicators[gpu] = self._join(group, gpu)
            if communicator := self._communicators[gpu]:
                communicator.all_reduce(x, op, out=out)
            else:
                self._backend.all_reduce(group, x, op)

    def wait(self) -> None:
        with self._latch:
            self._backend.wait()
            for communicator in filter(None, self._communicators.values()):
                communicator.wait()

    def _join(self, group: dist.ProcessGroup, gpu: int | None) -> "sb.Communicator | None":
        if gpu is not None and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("make one all-reduce on this group and GPU before capturing a graph")
        machine = _machine() if self._shared_memory else _NO_MACHINE
        ranks = self._backend.gather(group, [machine, secrets.randbits(63)], gpu)
        machines = {machine for machine, _ in ranks}
        if len(machines) > 1 or _NO_MACHINE in machines or len(ranks) > sb.Communicator._MAX_RANKS:
            return None
        try:
            name, rank = f"torch-{ranks[0][1]:x}", dist.get_rank(group)
            return sb.Communicator(name, rank, len(ranks), gpu=gpu, timeout=self._backend.timeout)
        except sb.PeerAccessError:
            return None
