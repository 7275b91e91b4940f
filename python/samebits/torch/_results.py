"""Unwritten results of each operator: the shapes, types and strides that a compiler plans with."""

import torch
from torch import Tensor

from samebits.torch._steps import Axes, reduced_shape


def _is_wide_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize > 1


def _sum_type(x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    narrow = torch.float32 if x.is_floating_point() else torch.int64
    return dtype or (x.dtype if _is_wide_float(x.dtype) else narrow)


def _mean_type(x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    return _sum_type(x, dtype) if x.is_floating_point() else dtype or torch.float64


def total(x: Tensor, axis: Axes, keepdims: bool, dtype: torch.dtype | None) -> Tensor:
    return x.new_empty(reduced_shape(x.shape, axis, keepdims), dtype=_sum_type(x, dtype))


def average(x: Tensor, axis: Axes, keepdims: bool, dtype: torch.dtype | None) -> Tensor:
    return total(x, axis, keepdims, _mean_type(x, dtype))


def extreme(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return total(x, axis, keepdims, x.dtype)


def position(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return total(x, axis, keepdims, torch.int64)


def products(a: Tensor, b: Tensor, axis: Axes, keepdims: bool, dtype: torch.dtype | None) -> Tensor:
    return total(a.expand(torch.broadcast_shapes(a.shape, b.shape)), axis, keepdims, dtype)


def flag(x: Tensor) -> Tensor:
    return x.new_empty((), dtype=torch.bool)


def alike(x: Tensor) -> Tensor:
    return torch.empty_like(x)


def row_major(x: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def computed(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return torch.empty_like(x, dtype=_sum_type(x, dtype))


def computed_and_sum(x: Tensor, dtype: torch.dtype | None) -> tuple[Tensor, Tensor]:
    return computed(x, dtype), alike(x)


def mask(x: Tensor) -> Tensor:
    return computed(x, torch.bool)


def order(x: Tensor) -> Tensor:
    return computed(x, torch.int64)


def pairs(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    return alike(keys), alike(values)


def top(x: Tensor, k: int, axis: int) -> tuple[Tensor, Tensor]:
    shape = reduced_shape(x.shape, axis, keepdims=True)
    shape[axis] = k
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


def segment_totals(x: Tensor, offsets: Tensor, dtype: torch.dtype | None) -> Tensor:
    return x.new_empty((offsets.numel() - 1, *x.shape[1:]), dtype=_sum_type(x, dtype))


def segment_extremes(x: Tensor, offsets: Tensor) -> Tensor:
    return segment_totals(x, offsets, x.dtype)


def picked(first: Tensor | None, second: Tensor | None, third: Tensor | None) -> Tensor:
    tensors = [operand for operand in (first, second, third) if operand is not None]
    shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
    whole = [tensor for tensor in tensors if tensor.shape == shape]
    return alike(whole[0]) if whole else tensors[0].new_empty(shape)
