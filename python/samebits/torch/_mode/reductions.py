"""PyTorch's reductions, cumulative sums and softmaxes, with its own parameters."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import samebits as sb
from samebits.torch import _gradients
from samebits.torch._mode.operands import FLOATS, as_vector, require
from samebits.torch._steps import converted, slice_length

Dims = int | Sequence[int] | None
Function = Callable[..., Any]


def axes(self: Tensor, dim: Dims) -> Dims:
    """To PyTorch no axes means all, and a tensor without axes has one."""
    return None if dim == [] or (not self.ndim and dim in (0, -1, [0], [-1])) else dim


def as_input(self: Tensor, dtype: torch.dtype | None) -> Tensor:
    """PyTorch casts to `dtype` before it reduces. Where that is exact, samebits need not."""
    require((dtype or self.dtype) in FLOATS)
    if dtype is None or (self.dtype in FLOATS and self.itemsize < dtype.itemsize):
        return self
    return converted(self, dtype)


def _over(reduce: Function, self: Tensor, dim: Dims, keepdim: bool, **settings: Any) -> Any:
    # A result of the input's shape has its layout, where PyTorch's is row-major.
    return reduce(self, axes(self, dim), keepdims=keepdim, **settings).contiguous()


def _rounding(reduce: Function) -> Function:
    def replacement(
        self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
    ) -> Any:
        return _over(reduce, as_input(self, dtype), dim, keepdim, dtype=dtype)

    return replacement


def _selecting(*reductions: Function) -> Function:
    def replacement(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Any:
        found = tuple(_over(reduce, self, dim, keepdim) for reduce in reductions)
        return found if len(found) > 1 else found[0]

    return replacement


def _position(reduce: Function) -> Function:
    select = _selecting(reduce)

    def replacement(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        require(self.dtype != torch.bool)
        return select(self, dim, keepdim)

    return replacement


def _spread(reduce: Function, with_mean: bool) -> Function:
    def replacement(
        self: Tensor,
        dim: Dims = None,
        *,
        correction: float | None = None,
        keepdim: bool = False,
        dtype: torch.dtype | None = None,
    ) -> Any:
        require(self.dtype in FLOATS)
        correction = 1 if correction is None else correction
        spread = _over(reduce, self, dim, keepdim, correction=correction, dtype=dtype)
        if slice_length(self.shape, axes(self, dim)) <= correction:
            # For its warning about the degrees of freedom.
            getattr(torch, reduce.__name__)(self, dim, correction=correction)
        return (spread, _over(sb.mean, self, dim, keepdim)) if with_mean else spread

    return replacement


_NORMS: dict[float, Function] = {2: sb.norm, 1: sb.sum, math.inf: sb.max, -math.inf: sb.min}


def vector_norm(
    self: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Any:
    require(ord in _NORMS and self.dtype in FLOATS)
    require(dtype is None or (dtype in FLOATS and torch.promote_types(self.dtype, dtype) == dtype))
    self = converted(self, dtype or self.dtype)
    return _over(_NORMS[ord], self if ord == 2 else self.abs(), dim, keepdim)


def dot(self: Tensor, other: Tensor) -> Any:
    require(self.ndim == 1 and self.shape == other.shape)
    return sb.vecdot(self, other, dtype=self.dtype)


def cumsum(self: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Any:
    result = self.new_empty(self.shape, dtype=dtype)
    return sb.cumsum(as_input(self, dtype), dim, out=result)


def _rows(function: Function, self: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    require((dtype or self.dtype) in FLOATS)
    rows = converted(self, dtype or self.dtype)
    result = rows.new_empty(rows.shape)
    function(as_vector(rows), dim, out=as_vector(result))
    return result


def _half_to_float(function: Function, self: Tensor, dim: int, widens: bool) -> Tensor:
    """Only CUDA passes on a request for float32. The CPU has cast by now, so this does too."""
    return _rows(function, self, dim, torch.float32 if widens else None)


def safe_softmax(self: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    """Attention's softmax, which is zero in a row that is all masked."""
    masked = self.isneginf().all(dim, keepdim=True)
    return _rows(sb.softmax, self, dim, dtype).masked_fill_(masked, 0)


def _row_gradient(formula: Function) -> Function:
    def replacement(grad: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Any:
        require(grad.shape == output.shape and grad.dtype == output.dtype in FLOATS)
        (found,) = formula(as_vector(grad), as_vector(output), input_dtype, dim)
        return found.contiguous().view(grad.shape)

    return replacement


REPLACEMENTS: dict[str, Function] = {
    "sum": _rounding(sb.sum),
    "nansum": _rounding(sb.nansum),
    "mean": _rounding(sb.mean),
    "var.correction": _spread(sb.var, with_mean=False),
    "std.correction": _spread(sb.std, with_mean=False),
    "var_mean.correction": _spread(sb.var, with_mean=True),
    "std_mean.correction": _spread(sb.std, with_mean=True),
    "linalg_vector_norm": vector_norm,
    "dot": dot,
    "vdot": dot,
    "amin": _selecting(sb.min),
    "amax": _selecting(sb.max),
    "aminmax": _selecting(sb.min, sb.max),
    "min.default": _selecting(sb.min),
    "max.default": _selecting(sb.max),
    "min.dim": _selecting(sb.min, sb.argmin),
    "max.dim": _selecting(sb.max, sb.argmax),
    "argmin": _position(sb.argmin),
    "argmax": _position(sb.argmax),
    "cumsum": cumsum,
    "softmax.int": partial(_rows, sb.softmax),
    "log_softmax.int": partial(_rows, sb.log_softmax),
    "_softmax": partial(_half_to_float, sb.softmax),
    "_log_softmax": partial(_half_to_float, sb.log_softmax),
    "_safe_softmax": safe_softmax,
    "_softmax_backward_data": _row_gradient(_gradients.softmax),
    # The softmax of the output is that of the input.
    "_log_softmax_backward_data": _row_gradient(_gradients.log_softmax),
}
