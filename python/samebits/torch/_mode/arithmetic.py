"""The arithmetic that PyTorch rounds differently on each device, as correctly rounded steps."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.torch._mode.operands import FLOATS, HALVES, require
from samebits.torch._steps import converted, working_type

Operand = Tensor | float

# From here on, a number rounds to an infinite float32.
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def _beside(value: Operand, dtype: torch.dtype, device: torch.device) -> Tensor:
    if isinstance(value, Tensor):
        if value.device == device:
            return value.to(dtype)
        require(value.is_cpu and value.ndim == 0)
        value = value.item()
    require(not isinstance(value, complex))
    if dtype == torch.float32 and abs(value) > (largest := torch.finfo(dtype).max):
        # `full` refuses what arithmetic rounds.
        value = math.copysign(math.inf if abs(value) >= _FLOAT32_OVERFLOW else largest, value)
    return torch.full((), value, dtype=dtype, device=device)


def _in_steps(steps: Callable[..., Tensor], a: Operand, b: Operand, *factors: float) -> Tensor:
    """Applies `steps` in float32 or float64, and rounds to PyTorch's type for `a` and `b`."""
    dtype = torch.result_type(a, b)
    if steps is torch.div and dtype not in FLOATS:
        dtype = torch.get_default_dtype()
    require(dtype in FLOATS)
    devices = [operand.device for operand in (a, b) if isinstance(operand, Tensor)]
    device = devices[-1] if devices[0].type == "cpu" else devices[0]
    wide = working_type(dtype)
    return steps(*(_beside(value, wide, device) for value in (a, b, *factors))).to(dtype)


def add(self: Operand, other: Operand, alpha: float = 1) -> Tensor:
    require(not isinstance(alpha, bool))
    if alpha == 1:
        return _in_steps(torch.add, self, other)
    return _in_steps(lambda a, b, factor: a + b * factor, self, other, alpha)


def sub(self: Operand, other: Operand, alpha: float = 1) -> Tensor:
    require(not any(isinstance(value, bool) for value in (self, other, alpha)))
    require(torch.bool not in (getattr(self, "dtype", None), getattr(other, "dtype", None)))
    return add(self, other, -alpha)


def rsub(self: Operand, other: Operand, alpha: float = 1) -> Tensor:
    return sub(other, self, alpha)


def mul(self: Operand, other: Operand) -> Tensor:
    return _in_steps(torch.mul, self, other)


def div(self: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    require(rounding_mode is None)
    return _in_steps(torch.div, self, other)


def small_power(self: Tensor, exponent: float) -> Tensor:
    require(exponent in (0, 1, 2, 3) and not isinstance(exponent, complex | bool))
    dtype = torch.result_type(self, exponent)
    if exponent < 2:
        return self.to(dtype, copy=True) if exponent else torch.ones_like(self, dtype=dtype)
    base = self.to(working_type(dtype) if exponent == 3 and dtype in FLOATS else dtype)
    square = base * base
    return (square if exponent == 2 else square.mul_(base)).to(dtype)


def to_half(self: Tensor, **options: Any) -> Any:
    require(options.get("dtype") in HALVES)
    return torch.ops.aten._to_copy(converted(self, options["dtype"]), **options)


def copy_to_half(
    self: Tensor, src: Tensor, non_blocking: bool = False, *, out: Tensor | None = None
) -> Tensor:
    require(self.dtype in HALVES)
    return (self.clone() if out is None else out).copy_(converted(src, self.dtype), non_blocking)


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "add": add,
    "sub": sub,
    "rsub": rsub,
    "mul": mul,
    "div": div,
    "pow.Tensor_Scalar": small_power,
    "_to_copy": to_half,
    "copy": copy_to_half,
}
