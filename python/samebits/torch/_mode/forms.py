"""The in-place and `out=` forms of an operator, from the one that returns new tensors."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.torch._mode.operands import require
from samebits.torch._steps import converted

_Function = Callable[..., Any]

# The first compute in the type of `out`, and the second round to it. Others need it to fit.
_TAKE_THE_TYPE = {"sum", "nansum", "mean", "cumsum", "var", "std"}
_ROUND_TO_THE_TYPE = {
    *("add", "sub", "mul", "div", "pow", "maximum", "minimum", "fmax", "fmin"),
    *("clamp.Tensor", "clamp_min.Tensor", "clamp_max.Tensor"),
}


def _is_in_place(operator: Any) -> bool:
    name: str = operator._opname
    return name.endswith("_") and not name.endswith("__")


def _inputs(operator: Any) -> list[str]:
    return [f"{a.type} {a.kwarg_only}" for a in operator._schema.arguments if not a.is_out]


def functional(operator: Any) -> tuple[str, str]:
    """The name and overload of the form of `operator` that writes to none of its arguments."""
    name = operator._opname[:-1] if _is_in_place(operator) else operator._opname
    packet = getattr(torch.ops.aten, name, None)
    for overload in packet.overloads() if packet else ():
        form = getattr(packet, overload)
        if not form._schema.is_mutable and _inputs(form) == _inputs(operator):
            return name, overload
    return name, ""


def adapted(replacement: _Function, operator: Any) -> _Function:
    """`replacement`, for the arguments of `operator`. It may take `out`, to work in place."""
    name, overload = functional(operator)
    rounds = not _ROUND_TO_THE_TYPE.isdisjoint([name, f"{name}.{overload}"])
    outs = [argument.name for argument in operator._schema.arguments if argument.is_out]

    def fitted(result: Tensor, out: Tensor) -> Tensor:
        require(result.device == out.device)
        if result.dtype == out.dtype:
            return result
        require(rounds and out.is_floating_point())
        return converted(result, out.dtype)

    def directly(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        replacement(self, *args, **kwargs, out=self)
        return self

    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        require(name != "cumsum" or kwargs.get("dtype") in (None, self.dtype))
        result = fitted(replacement(self, *args, **kwargs), self)
        require(result.shape == self.shape)
        return self.copy_(result)

    def into(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(out) for out in outs]
        if name in _TAKE_THE_TYPE and kwargs.get("dtype") is None:
            kwargs["dtype"] = targets[0].dtype
        found = replacement(*args, **kwargs)
        results = [*map(fitted, found if len(outs) > 1 else [found], targets)]
        for result, target in zip(results, targets, strict=True):
            _resized(target, result).copy_(result)
        return tuple(targets) if len(outs) > 1 else targets[0]

    if _is_in_place(operator):
        return directly if "out" in inspect.signature(replacement).parameters else in_place
    return into if outs else replacement


def _resized(out: Tensor, result: Tensor) -> Tensor:
    if out.shape == result.shape:
        return out
    if out.numel():
        # Programs filter PyTorch's warning by its first words.
        warnings.warn(
            f"An output with one or more elements was resized from {list(out.shape)} "
            f"to {list(result.shape)}, which PyTorch deprecates",
            stacklevel=1,
        )
    return out.resize_(result.shape)
