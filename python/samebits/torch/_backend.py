"""An all-reduce in which Gloo or NCCL only moves bytes: all-to-all, our reduction, all-gather."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import samebits as sb
from samebits._native import _Collective

# The temporary memory is a little over twice this.
_PIECE_BYTES = 1 << 26


def _is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def _device(group: dist.ProcessGroup, gpu: int | None = None) -> torch.device:
    """Where numbers from the host go, to be sent."""
    if "cpu:" in dist.get_backend_config(group):
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device() if gpu is None else gpu)


class Backend:
    """That of one process group. A step that does not end leaves its ranks apart for good."""

    def __init__(self) -> None:
        self.timeout = 0.0
        self._breakage: str | None = None
        self._latest_on_gpu: torch.cuda.Event | None = None

    def wait(self) -> None:
        if self._latest_on_gpu is not None:
            self._latest_on_gpu.synchronize()

    def gather(
        self, group: dist.ProcessGroup, numbers: list[int], gpu: int | None
    ) -> list[list[int]]:
        """Every rank's `numbers`."""
        with self._in_step():
            own = torch.tensor(numbers, dtype=torch.int64, device=_device(group, gpu))
            gathered = own.new_empty((dist.get_world_size(group), len(numbers)))
            self._move(dist.all_gather, group, list(gathered), own)
            return gathered.tolist()

    def all_reduce(
        self, group: dist.ProcessGroup, x: torch.Tensor | sb.Accumulator, op: str
    ) -> None:
        if isinstance(x, sb.Accumulator):

            def all_reduce_words(words: Any, op: str) -> None:
                moved = torch.from_numpy(words).to(_device(group))
                self.all_reduce(group, moved, op)
                words[:] = moved.cpu().numpy()

            return _Collective.merge(x, op, all_reduce_words)

        collective, is_capturing = _Collective(x, op), _is_capturing(x.device)
        with self._in_step():
            ranks = [] if is_capturing else self.gather(group, [collective.header], x.device.index)
            headers = [header for (header,) in ranks]
            if len(set(headers)) <= 1:
                self._reduce(group, collective, x)
        _Collective.check(headers)
        if x.is_cuda and not is_capturing:
            self._latest_on_gpu = torch.cuda.current_stream(x.device).record_event()

    def _reduce(self, group: dist.ProcessGroup, collective: _Collective, x: torch.Tensor) -> None:
        size, flat = dist.get_world_size(group), x.contiguous().as_strided([x.numel()], [1])
        for piece in flat.split(_PIECE_BYTES // x.itemsize) if x.numel() else []:
            own = piece.view(torch.uint8)
            shards = own.new_zeros((size, -(-len(piece) // size) * x.itemsize))
            shards.view(-1)[: len(own)] = own
            stacked = torch.empty_like(shards)
            self._move(dist.all_to_all_single, group, stacked, shards)
            reduced = collective.reduce(stacked.view(x.dtype))
            self._move(dist.all_gather, group, list(shards), reduced.view(torch.uint8))
            own.copy_(shards.view(-1)[: len(own)])
        if not x.is_contiguous():
            x.copy_(flat.view(x.shape))

    @contextlib.contextmanager
    def _in_step(self) -> Iterator[None]:
        """Around steps that all ranks must end. They only move bytes, so no mode need see them."""
        if self._breakage:
            raise sb.CommunicatorError(
                f"an earlier all-reduce failed, so a new process group is needed: {self._breakage}"
            )
        try:
            with torch.inference_mode(), torch._C._DisableTorchDispatch():
                yield
        except BaseException as error:
            self._breakage = str(error) or type(error).__name__
            raise

    def _move(
        self, move: Callable[..., Any], group: dist.ProcessGroup, target: Any, source: torch.Tensor
    ) -> None:
        try:
            work = move(target, source, group=group, async_op=True)
            work.wait(*([] if _is_capturing(source.device) else [timedelta(seconds=self.timeout)]))
        except RuntimeError as error:
            cause = f"a rank has gone, or has stalled for {self.timeout:g} s: {error}"
            raise sb.CommunicatorError(f"the all-reduce failed: {cause}") from error
