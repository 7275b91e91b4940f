"""Small steps that give the same bits on every device.

Besides samebits' own operations, only these of PyTorch do: moves, comparisons, integer arithmetic,
and one +, -, * or / of float32 or float64 at a time, whose divisor is a tensor on the device. Their
NaNs differ in bits, which `rounded` mends.
"""

import functools
import math
from collections.abc import Sequence

import torch
from numpy.lib.array_utils import normalize_axis_tuple
from torch import Tensor

import samebits as sb

Axes = int | Sequence[int] | None


def reduced_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def slice_length(shape: Sequence[int], axis: Axes) -> int:
    return math.prod(shape[index] for index in reduced_axes(axis, len(shape)))


def reduced_shape(shape: Sequence[int], axis: Axes, keepdims: bool) -> list[int]:
    axes = reduced_axes(axis, len(shape))
    kept = [index for index in range(len(shape)) if keepdims or index not in axes]
    return [1 if index in axes else shape[index] for index in kept]


def working_type(*dtypes: torch.dtype) -> torch.dtype:
    return torch.float64 if torch.float64 in dtypes else torch.float32


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x` in the float type `dtype`. PyTorch's own cast rounds twice from float64."""
    return x if x.dtype == dtype else sb.cast(x, dtype)


@functools.lru_cache(maxsize=1024)
def as_operand(number: float, dtype: torch.dtype) -> float:
    """The value that `number` takes beside a float tensor of `dtype`, for comparing with."""
    exact = torch.tensor(number, dtype=torch.float64, device="cpu")
    return float(sb.cast(exact, dtype, saturate=dtype.itemsize == 1 and math.isfinite(number)))


def widened(x: Tensor) -> Tensor:
    """`x` in a type that PyTorch can compare and move, which its 8-bit floats are not."""
    return converted(x, torch.float32) if x.is_floating_point() and x.itemsize == 1 else x


def rounded(temporary: Tensor, dtype: torch.dtype) -> Tensor:
    """The last step of a computation: it rounds once, and gives the contract's NaN."""
    reusable = temporary.dtype == dtype and not temporary.requires_grad
    result: Tensor = sb.cast(temporary, dtype, out=temporary if reusable else None)
    return result


def quotient(x: Tensor, divisor: float | Tensor) -> Tensor:
    """`x / divisor` in float64. Given a number, CUDA would multiply by its reciprocal."""
    x = converted(x, torch.float64)
    return x / (divisor if isinstance(divisor, Tensor) else x.new_full((), divisor))
