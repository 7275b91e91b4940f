"""PyTorch's minima, maxima, clamps and sorts, with its own parameters."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import samebits as sb
from samebits.torch._mode.operands import FLOATS, as_vector, require
from samebits.torch._steps import converted, working_type

Bound = Tensor | float | None


def _common_type(tensors: list[Tensor]) -> torch.dtype:
    """PyTorch's promotion, in which tensors without axes count for less."""
    if len({tensor.dtype for tensor in tensors}) == 1:
        return tensors[0].dtype
    groups = []
    for shape in ((1,), ()):
        if dtypes := [tensor.dtype for tensor in tensors if bool(tensor.ndim) == bool(shape)]:
            dtype = functools.reduce(torch.promote_types, dtypes)
            groups.append(torch.empty(shape, dtype=dtype, device="cpu"))
    return torch.result_type(groups[0], groups[-1])


def _promoted(*operands: Tensor | None) -> list[Bound]:
    """In one type. Beside a GPU tensor, one without axes on the CPU counts as a number."""
    tensors = [operand for operand in operands if operand is not None]
    dtype, on_gpu = _common_type(tensors), any(tensor.is_cuda for tensor in tensors)

    def promoted(tensor: Tensor) -> Bound:
        tensor = converted(tensor, dtype)
        return tensor.item() if on_gpu and tensor.is_cpu and not tensor.ndim else tensor

    return [None if operand is None else promoted(operand) for operand in operands]


def _pairwise(pick: Callable[..., Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda self, other: pick(*_promoted(self, other))


def clamp_to_tensors(self: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Any:
    require(min is not None or max is not None)
    x, *bounds = _promoted(self, min, max)
    return sb.clamp(x, *_in_order(*bounds))


def _in_order(min: Bound, max: Bound) -> tuple[Bound, Bound]:
    """Numbers that cross are an error to samebits. PyTorch gives the upper one."""
    if isinstance(min, int | float) and isinstance(max, int | float):
        return float(sb.minimum(float(min), float(max))) if min >= max else min, max
    return min, max


def clamp(
    self: Tensor, min: float | None = None, max: float | None = None, *, out: Tensor | None = None
) -> Any:
    bounds = [bound for bound in (min, max) if bound is not None]
    require(bounds and complex not in map(type, bounds))
    if self.dtype not in FLOATS:
        self = converted(self, torch.get_default_dtype())
    largest = torch.finfo(working_type(self.dtype)).max
    require(not any(largest < abs(bound) < math.inf for bound in bounds))
    return sb.clamp(self, *_in_order(min, max), out=out)


def clamp_max(self: Tensor, max: float, *, out: Tensor | None = None) -> Any:
    return clamp(self, None, max, out=out)


def relu(self: Tensor, *, out: Tensor | None = None) -> Any:
    return sb.relu(self, out=out)


def hardtanh(
    self: Tensor, min_val: float = -1, max_val: float = 1, *, out: Tensor | None = None
) -> Any:
    if self.dtype not in FLOATS:
        # Here PyTorch truncates the bounds, and keeps the type.
        kept = torch.ops.aten.hardtanh(self, min_val, max_val)
        return kept if out is None else out.copy_(kept)
    return clamp(self, min_val, max_val, out=out)


def hardtanh_backward(grad: Tensor, self: Tensor, min_val: float, max_val: float) -> Tensor:
    """At a NaN, PyTorch's CPU kernel depends on the element's place in a SIMD vector."""
    require(grad.dtype == self.dtype)
    return torch.where((self <= min_val) | (self >= max_val), 0, grad)


def topk(
    self: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    require(self.dtype != torch.bool)
    if not self.ndim:
        require(k in (0, 1))
        return sort(self, dim)
    return tuple(part.contiguous() for part in sb.topk(self, k, dim, largest))


def sort(
    self: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> tuple[Tensor, ...]:
    vector = as_vector(self)
    require(-vector.ndim <= dim < vector.ndim)
    parts = sb.topk(vector, vector.shape[dim], dim, descending)
    return parts if self.ndim else tuple(part[0] for part in parts)


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    **{name: _pairwise(getattr(sb, name)) for name in ("minimum", "maximum", "fmin", "fmax")},
    "clamp.default": clamp,
    "clamp.Tensor": clamp_to_tensors,
    "clamp_min.default": clamp,
    "clamp_min.Tensor": clamp_to_tensors,
    "clamp_max.default": clamp_max,
    "clamp_max.Tensor": lambda self, max: clamp_to_tensors(self, None, max),
    "relu": relu,
    "hardtanh": hardtanh,
    "hardtanh_backward": hardtanh_backward,
    "topk": topk,
    "sort.default": sort,
    "sort.stable": sort,
}
