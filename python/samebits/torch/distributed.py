"""All-reduce on a `torch.distributed` process group, with the same bits for any transport."""

import functools
import warnings
import weakref

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from samebits import Accumulator
from samebits.torch._transports import Transports

__all__ = ["all_reduce", "all_reduce_hook", "configure", "wait"]

_OF_GROUPS: weakref.WeakKeyDictionary[dist.ProcessGroup, Transports] = weakref.WeakKeyDictionary()


def _resolve(group: dist.ProcessGroup | None) -> dist.ProcessGroup | None:
    """The group, or None for a process that is not in it."""
    if group is None:
        group = dist.group.WORLD
    if group is None:
        raise ValueError("there is no process group: call torch.distributed.init_process_group")
    if isinstance(group, dist.ProcessGroup):
        return group
    if group != dist.GroupMember.NON_GROUP_MEMBER:
        raise TypeError(f"group is {group!r}, and must be a process group")
    warnings.warn("this process is not in the group, so the call does nothing", stacklevel=3)
    return None


def _transports_of(group: dist.ProcessGroup) -> Transports:
    if group not in _OF_GROUPS:
        _OF_GROUPS[group] = Transports()
    return _OF_GROUPS[group]


def configure(
    group: dist.ProcessGroup | None = None, *, timeout: float = 600.0, shared_memory: bool = True
) -> None:
    """Sets how later calls on `group` work. Every rank must call this.

    No wait for another rank lasts longer than `timeout` seconds. Without `shared_memory`, the
    group's own backend moves the bytes even on one machine. A failure is forgotten, unless it left
    that backend's ranks out of step.
    """
    if own := _resolve(group):
        _transports_of(own).configure(timeout, shared_memory)


def all_reduce(
    tensor: torch.Tensor | Accumulator, op: str = "sum", group: dist.ProcessGroup | None = None
) -> None:
    """Replaces `tensor` by its exact "sum", "mean", "min" or "max" over the ranks.

    An `Accumulator` is merged with the other ranks', without rounding.
    """
    if not isinstance(tensor, torch.Tensor | Accumulator):
        raise TypeError(f"tensor is a {type(tensor).__name__}, not a Tensor or an Accumulator")
    if not isinstance(op, str):
        raise TypeError(f'op is {op!r}, and must be "sum", "mean", "min" or "max"')
    if own := _resolve(group):
        _transports_of(own).all_reduce(own, tensor, op)


def wait(group: dist.ProcessGroup | None = None) -> None:
    """Waits for the calls on `group` that are queued on a GPU, and raises if any has failed."""
    if own := _resolve(group):
        _transports_of(own).wait()


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call, unused-ignore]


def all_reduce_hook(
    group: dist.ProcessGroup | None, bucket: GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Gives DistributedDataParallel the exact mean: `model.register_comm_hook(group, this)`."""
    gradients = bucket.buffer()
    stream = _side_stream(gradients.device) if gradients.is_cuda else None
    if stream is not None:
        # The rest of the backward pass goes on meanwhile.
        stream.wait_stream(torch.cuda.current_stream(gradients.device))
    done: torch.futures.Future[torch.Tensor]
    done = torch.futures.Future(devices=[gradients.device] if stream is not None else None)
    with torch.cuda.stream(stream):
        all_reduce(gradients, "mean", group)
        done.set_result(gradients)
    return done
