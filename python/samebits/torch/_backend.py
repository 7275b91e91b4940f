"""An all-reduce in which Gloo or NCCL only moves bytes: all-to-all, our reduction, all-gather."""

from collections.abc import Callable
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
    def __init__(self, timeout: float) -> None:
        self._timeout = timedelta(seconds=timeout)
        self._failure: str | None = None

    def check(self) -> None:
        if self._failure:
            raise sb.CommunicatorError(
                f"an earlier all-reduce failed, so the group takes no more calls: {self._failure}"
            )

    def gather(
        self, group: dist.ProcessGroup, numbers: list[int], gpu: int | None
    ) -> list[list[int]]:
        """Every rank's `numbers`."""
        own = torch.tensor(numbers, dtype=torch.int64, device=_device(group, gpu))
        gathered = own.new_empty((dist.get_world_size(group), len(numbers)))
        self._run(dist.all_gather, group, list(gathered), own)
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

        collective = _Collective(x, op)
        if not _is_capturing(x.device):
            headers = self.gather(group, [collective.header], x.device.index)
            try:
                _Collective.check([header for (header,) in headers])
            except sb.CommunicatorError as error:
                self._failure = str(error)
                raise
        if x.numel():
            flat = x.contiguous().view(-1)
            for piece in flat.split(_PIECE_BYTES // x.itemsize):
                self._reduce_piece(group, collective, piece)
            if not x.is_contiguous():
                x.copy_(flat.view(x.shape))

    def _reduce_piece(
        self, group: dist.ProcessGroup, collective: _Collective, piece: torch.Tensor
    ) -> None:
        size, own = (
            dist.get_world_size(group),
            piece.as_strided(piece.shape, (1,)).view(torch.uint8),
        )
        shards = own.new_zeros((size, -(-len(piece) // size) * piece.itemsize))
        shards.view(-1)[: len(own)] = own
        stacked = torch.empty_like(shards)
        self._run(dist.all_to_all_single, group, stacked, shards)
        reduced = collective.reduce(stacked.view(piece.dtype))
        self._run(dist.all_gather, group, list(shards), reduced.view(torch.uint8))
        own.copy_(shards.view(-1)[: len(own)])

    def _run(
        self, move: Callable[..., Any], group: dist.ProcessGroup, target: Any, source: torch.Tensor
    ) -> None:
        self.check()
        try:
            work = move(target, source, group=group, async_op=True)
            work.wait(*([] if _is_capturing(source.device) else [self._timeout]))
        except RuntimeError as error:
            seconds = self._timeout.total_seconds()
            self._failure = f"a rank has gone, or has stalled for {seconds:g} s: {error}"
            raise sb.CommunicatorError(f"the all-reduce failed: {self._failure}") from error
