"""PyTorch's writes by index, in which several may meet: sums are exact, and else the last wins."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import samebits as sb
from samebits.torch._mode import arithmetic
from samebits.torch._mode.operands import require
from samebits.torch._steps import quotient, rounded

Indices = list[Tensor | None]

_aten = torch.ops.aten


def index_add(
    self: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Any:
    source = source if alpha == 1 else arithmetic.mul(source, alpha)
    out = self.new_empty(self.shape) if out is None else out
    return sb.index_add(self, index, source, dim, out=out)


def scatter_add(
    self: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Any:
    if not index.numel():
        return _aten.scatter_add(self, dim, index, src)
    return sb.scatter_add(self, index, src, dim, out=out)


def embedding_backward(
    grad: Tensor, indices: Tensor, rows: int, padding_idx: int, scale_grad_by_freq: bool
) -> Any:
    indices, table = indices.reshape(-1), grad.new_zeros(rows, grad.shape[-1])
    sb.index_add(table, indices, grad.reshape(len(indices), grad.shape[-1]), out=table)
    if 0 <= padding_idx < rows:
        table[padding_idx].zero_()
    if not scale_grad_by_freq:
        return table
    counts = sb.index_add(indices.new_zeros(rows), indices, torch.ones_like(indices))
    return rounded(quotient(table, counts.clamp(min=1)[:, None]), grad.dtype)


def _along(size: int, dim: int, ndim: int, device: torch.device) -> Tensor:
    """0 to `size`, along axis `dim` of `ndim`."""
    return torch.arange(size, device=device).view(size, *[1] * (ndim - 1 - dim % ndim))


def _last_writes(shape: torch.Size | tuple[int], dim: int, index: Tensor) -> Tensor:
    """For each entry of a scatter's `index`, the last along `dim` that has the same value."""
    index = index.long()
    order = _along(index.shape[dim], dim, index.ndim, index.device).expand(index.shape)
    last = index.new_empty(shape).scatter_reduce_(dim, index, order, "amax", include_self=False)
    return last.gather(dim, index)


def scatter(
    self: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Any:
    require(index.dtype in (torch.int32, torch.int64) and -index.ndim <= dim < index.ndim)
    require(src.ndim == index.ndim and src.shape[dim] >= index.shape[dim])
    agreed = src.gather(dim, _last_writes(self.shape, dim, index))
    return (_aten.scatter if out is None else _aten.scatter_)(self, dim, index, agreed)


def index_copy(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Tensor | None = None
) -> Any:
    if index.numel() > 1:
        require(index.ndim == 1 and -self.ndim <= dim < self.ndim == source.ndim)
        require(source.shape[dim] == len(index))
        source = source.index_select(dim, _last_writes((self.shape[dim],), 0, index))
    return (_aten.index_copy if out is None else _aten.index_copy_)(self, dim, index, source)


def _slots(self: Tensor, indices: Indices) -> Tensor:
    """The row-major position in `self` of each element of `self[indices]`."""
    require(self.ndim)
    slots: Any = 0
    for dim, size in enumerate(self.shape):
        steps = _along(size, dim, self.ndim, self.device) * math.prod(self.shape[dim + 1 :])
        slots = slots + _aten.index(steps.expand(self.shape), indices)
    return slots  # type: ignore[no-any-return]


def index_put(
    self: Tensor,
    indices: Indices,
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
    *,
    out: Tensor | None = None,
) -> Any:
    slots = _slots(self, indices)
    flat = slots.reshape(-1)
    while values.ndim > slots.ndim and len(values) == 1:
        values = values[0]
    require(values.device == self.device or not values.ndim)
    values = values.to(self.device).expand(slots.shape).reshape(-1)
    out = self.clone() if out is None else out
    if accumulate:
        return out.copy_(sb.index_add(self.reshape(-1), flat, values).view(self.shape))
    agreed = values[_last_writes((self.numel(),), 0, flat)]
    return _aten.index_put_(out, indices, agreed.view(slots.shape))


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "index_add": index_add,
    "scatter_add": scatter_add,
    "embedding_dense_backward": embedding_backward,
    "scatter.src": scatter,
    "index_copy": index_copy,
    "index_put": index_put,
    "_index_put_impl": index_put,
}
