"""Turning what samebits' calls take into what an operator's schema takes."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch
from torch import Tensor

Axes = SupportsIndex | Sequence[SupportsIndex] | None
Operand = Tensor | float

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)


def tensor(value: object, name: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, but the call is on PyTorch tensors")
    return value


def optional_tensor(value: object, name: str) -> Tensor | None:
    return None if value is None else tensor(value, name)


def integer(value: Any, name: str) -> Any:
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} is {value!r}, and must be an integer")
    return value if isinstance(value, int | torch.SymInt) else operator.index(value)


def axes(axis: Axes) -> list[int] | None:
    if axis is None:
        return None
    return [integer(one, "axis") for one in (axis if isinstance(axis, tuple | list) else [axis])]


def number(value: Any, name: str) -> Any:
    if value is None or isinstance(value, _NUMBERS):
        return value
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"{name} is a {type(value).__name__}, not a number")


def torch_dtype(dtype: Any) -> torch.dtype | None:
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    # As a name, "float" is float64 to NumPy and float32 to PyTorch.
    is_own_name = isinstance(dtype, str) and dtype.startswith(
        ("bfloat", "float8", "float6_", "float4")
    )
    found = getattr(torch, dtype if is_own_name else np.dtype(dtype).name, None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"dtype is {dtype!r}, which PyTorch does not have")
    return found


def of_one_type(*values: Any) -> Sequence[Any]:
    """Autocast mixes the types of tensors that had one, so there they take the widest."""
    floats = [v for v in values if isinstance(v, Tensor) and v.is_floating_point()]
    dtypes = {value.dtype for value in floats}
    if len(dtypes) < 2 or not torch.is_autocast_enabled(floats[0].device.type):
        return values
    widest = functools.reduce(torch.promote_types, [value.dtype for value in floats])
    return [v.to(widest) if isinstance(v, Tensor) and v.is_floating_point() else v for v in values]


def operands(**named: Operand | None) -> list[Any]:
    """Three tensors and three numbers, of which each operand fills one."""
    tensors: list[Any] = [None, None, None]
    numbers: list[Any] = [None, None, None]
    for place, (name, value) in enumerate(named.items()):
        if value is None or isinstance(value, (*_NUMBERS, np.generic)):
            numbers[place] = number(value, name)
        else:
            tensors[place] = tensor(value, name)
    if all(found is None for found in tensors):
        raise TypeError(f"one of {', '.join(named)} must be a PyTorch tensor")
    return [*of_one_type(*tensors), *numbers]
