"""samebits' calls on PyTorch tensors, through the operators. None takes `out`."""

from typing import Any, SupportsIndex

import torch
from torch import Tensor

import samebits as sb
from samebits.torch import _operators  # noqa: F401
from samebits.torch._arguments import (
    Axes,
    Operand,
    axes,
    integer,
    number,
    of_one_type,
    operands,
    optional_tensor,
    tensor,
    torch_dtype,
)

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "cast",
    "clamp",
    "clip",
    "cumsum",
    "fclamp",
    "fmax",
    "fmin",
    "hardtanh",
    "has_negative_zero",
    "index_add",
    "is_negative_zero",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nansum",
    "norm",
    "relu",
    "relu6",
    "remove_negative_zero",
    "rms_norm",
    "scatter_add",
    "segment_max",
    "segment_min",
    "segment_sum",
    "softmax",
    "sort",
    "sort_by_key",
    "std",
    "sum",
    "sum_of_squares",
    "topk",
    "var",
    "vecdot",
]

_ops = torch.ops.samebits


def _reduce(operator: Any, x: Tensor, axis: Axes, keepdims: bool, *settings: object) -> Tensor:
    return _call(operator, x, axes(axis), keepdims, *settings)


def _call(operator: Any, x: Tensor, *args: object) -> Tensor:
    result: Tensor = operator.default(tensor(x, "x"), *args)
    return result


def _pick(operator: Any, **named: Operand | None) -> Tensor:
    result: Tensor = operator.default(*operands(**named))
    return result


def sum(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    initial: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(
        _ops.sum, x, axis, keepdims, determinism, torch_dtype(dtype), number(initial, "initial")
    )


def nansum(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    initial: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(
        _ops.nansum, x, axis, keepdims, determinism, torch_dtype(dtype), number(initial, "initial")
    )


def mean(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.mean, x, axis, keepdims, determinism, torch_dtype(dtype))


def nanmean(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.nanmean, x, axis, keepdims, determinism, torch_dtype(dtype))


def sum_of_squares(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.sum_of_squares, x, axis, keepdims, determinism, torch_dtype(dtype))


def norm(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.norm, x, axis, keepdims, determinism, torch_dtype(dtype))


def var(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    correction: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.var, x, axis, keepdims, determinism, torch_dtype(dtype), correction)


def std(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    correction: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.std, x, axis, keepdims, determinism, torch_dtype(dtype), correction)


def min(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.min, x, axis, keepdims, determinism, number(initial, "initial"))


def max(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.max, x, axis, keepdims, determinism, number(initial, "initial"))


def nanmin(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.nanmin, x, axis, keepdims, determinism, number(initial, "initial"))


def nanmax(
    x: Tensor,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    determinism: str | None = None,
) -> Tensor:
    return _reduce(_ops.nanmax, x, axis, keepdims, determinism, number(initial, "initial"))


def argmin(
    x: Tensor, axis: Axes = None, *, keepdims: bool = False, determinism: str | None = None
) -> Tensor:
    return _reduce(_ops.argmin, x, axis, keepdims, determinism)


def argmax(
    x: Tensor, axis: Axes = None, *, keepdims: bool = False, determinism: str | None = None
) -> Tensor:
    return _reduce(_ops.argmax, x, axis, keepdims, determinism)


def vecdot(
    a: Tensor,
    b: Tensor,
    axis: Axes = -1,
    *,
    keepdims: bool = False,
    dtype: object = None,
    determinism: str | None = None,
) -> Tensor:
    a, b = of_one_type(tensor(a, "a"), tensor(b, "b"))
    return _call(_ops.vecdot, a, b, axes(axis), keepdims, determinism, torch_dtype(dtype))


def cumsum(
    x: Tensor,
    axis: SupportsIndex | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    *,
    dtype: object = None,
) -> Tensor:
    along = None if axis is None else integer(axis, "axis")
    return _call(_ops.cumsum, x, along, exclusive, reverse, torch_dtype(dtype))


def segment_sum(x: Tensor, offsets: Tensor, *, dtype: object = None) -> Tensor:
    return _call(_ops.segment_sum, x, tensor(offsets, "offsets"), torch_dtype(dtype))


def segment_min(x: Tensor, offsets: Tensor) -> Tensor:
    return _call(_ops.segment_min, x, tensor(offsets, "offsets"))


def segment_max(x: Tensor, offsets: Tensor) -> Tensor:
    return _call(_ops.segment_max, x, tensor(offsets, "offsets"))


def _scatter(
    operator: Any, x: Tensor, index: Tensor, source: Tensor, axis: SupportsIndex
) -> Tensor:
    x, source = of_one_type(x, tensor(source, "source"))
    return _call(operator, x, tensor(index, "index"), source, integer(axis, "axis"))


def index_add(x: Tensor, index: Tensor, source: Tensor, axis: SupportsIndex = 0) -> Tensor:
    return _scatter(_ops.index_add, x, index, source, axis)


def scatter_add(x: Tensor, index: Tensor, source: Tensor, axis: SupportsIndex = 0) -> Tensor:
    return _scatter(_ops.scatter_add, x, index, source, axis)


def sort(x: Tensor, axis: SupportsIndex = -1, descending: bool = False) -> Tensor:
    along = integer(axis, "axis")
    # The gradient needs the indices, which this saves a second sort for.
    if tensor(x, "x").requires_grad and torch.is_grad_enabled() and -x.ndim <= along < x.ndim:
        return topk(x, x.shape[along], along, descending)[0]
    return _call(_ops.sort, x, along, descending)


def argsort(x: Tensor, axis: SupportsIndex = -1, descending: bool = False) -> Tensor:
    return _call(_ops.argsort, x, integer(axis, "axis"), descending)


def sort_by_key(
    keys: Tensor, values: Tensor, axis: SupportsIndex = -1, descending: bool = False
) -> tuple[Tensor, Tensor]:
    keys, values = tensor(keys, "keys"), tensor(values, "values")
    ordered, moved = _ops.sort_by_key.default(keys, values, integer(axis, "axis"), descending)
    return ordered, moved


def topk(
    x: Tensor, k: SupportsIndex, axis: SupportsIndex = -1, largest: bool = True
) -> tuple[Tensor, Tensor]:
    top, indices = _ops.topk.default(
        tensor(x, "x"), integer(k, "k"), integer(axis, "axis"), largest
    )
    return top, indices


def minimum(a: Operand, b: Operand) -> Tensor:
    return _pick(_ops.minimum, a=a, b=b)


def maximum(a: Operand, b: Operand) -> Tensor:
    return _pick(_ops.maximum, a=a, b=b)


def fmin(a: Operand, b: Operand) -> Tensor:
    return _pick(_ops.fmin, a=a, b=b)


def fmax(a: Operand, b: Operand) -> Tensor:
    return _pick(_ops.fmax, a=a, b=b)


def clamp(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return _pick(_ops.clamp, x=x, min=min, max=max)


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return clamp(x, min, max)


def fclamp(x: Operand, min: Operand, max: Operand) -> Tensor:
    return _pick(_ops.fclamp, x=x, min=min, max=max)


def relu(x: Tensor) -> Tensor:
    return _call(_ops.relu, x)


def relu6(x: Tensor) -> Tensor:
    return clamp(x, 0, 6)


def hardtanh(x: Tensor, min_val: Operand | None = -1, max_val: Operand | None = 1) -> Tensor:
    return clamp(x, -1 if min_val is None else min_val, 1 if max_val is None else max_val)


def is_negative_zero(x: Tensor) -> Tensor:
    return _call(_ops.is_negative_zero, x)


def has_negative_zero(x: Tensor) -> Tensor:
    return _call(_ops.has_negative_zero, x)


def remove_negative_zero(x: Tensor) -> Tensor:
    return _call(_ops.remove_negative_zero, x)


def cast(x: Tensor, dtype: object, saturate: bool = False) -> Tensor:
    if dtype is None:
        raise TypeError("dtype is None, and must be a float type")
    return _call(_ops.cast, x, torch_dtype(dtype), saturate)


def softmax(x: Tensor, axis: SupportsIndex = -1, *, dtype: object = None) -> Tensor:
    return _call(_ops.softmax, x, integer(axis, "axis"), torch_dtype(dtype))


def log_softmax(x: Tensor, axis: SupportsIndex = -1, *, dtype: object = None) -> Tensor:
    return _call(_ops.log_softmax, x, integer(axis, "axis"), torch_dtype(dtype))


def logsumexp(
    x: Tensor, axis: SupportsIndex = -1, *, keepdims: bool = False, dtype: object = None
) -> Tensor:
    return _call(_ops.logsumexp, x, integer(axis, "axis"), torch_dtype(dtype), keepdims)


def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    *,
    eps: float,
    residual: Tensor | None = None,
    round_before_weight: bool = False,
    dtype: object = None,
) -> Any:
    weight = optional_tensor(weight, "weight")
    settings = eps, round_before_weight, torch_dtype(dtype)
    if residual is None:
        return _call(_ops.rms_norm, x, weight, *settings)
    x, residual = of_one_type(tensor(x, "x"), tensor(residual, "residual"))
    return _ops.add_rms_norm.default(x, weight, residual, *settings)


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float,
    dtype: object = None,
) -> Tensor:
    weight, bias = optional_tensor(weight, "weight"), optional_tensor(bias, "bias")
    return _call(_ops.layer_norm, x, weight, bias, eps, torch_dtype(dtype))


for _name in __all__:
    globals()[_name].__doc__ = getattr(sb, _name).__doc__
