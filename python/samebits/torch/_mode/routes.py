"""What the mode does with each of PyTorch's operators. It is worked out at the first call."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from samebits.torch._mode import (
    allowed,
    arithmetic,
    composites,
    forms,
    indexing,
    losses,
    picks,
    reductions,
)
from samebits.torch._mode.operands import Args, Kwargs

_Function = Callable[..., Any]
_KERNEL_KEYS = (
    "CPU",
    "CUDA",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)
_AUTOCAST = ["AutocastCPU", "AutocastCUDA"]
# An operator with its own kernel in one of these layers has passed it, for its parts too.
_LAYERS = [*_AUTOCAST, "ADInplaceOrView"]
_ALWAYS_NEEDED = ["Conjugate", "Negative", "ZeroTensor", "PythonTLSSnapshot"]
# Optimizers call these on lists of tensors. On a CPU, each is a loop over a covered operator.
_OVER_LISTS = {
    f"_foreach_{name}"
    for name in "add sub mul div neg zero copy norm minimum maximum clamp_min clamp_max".split()  # noqa: SIM905
}

# By the name of the operator that returns a new tensor. Its other forms follow from that.
REPLACEMENTS: dict[str, _Function] = {
    **arithmetic.REPLACEMENTS,
    **indexing.REPLACEMENTS,
    **losses.REPLACEMENTS,
    **picks.REPLACEMENTS,
    **reductions.REPLACEMENTS,
    # For its `out=` form.
    "logsumexp": composites.logsumexp,
}


@dataclass(slots=True)
class Route:
    operator: Any
    name: str
    stock: _Function
    # Its bits are always equal.
    moves: bool = False
    # Runs the operators that it is made of. It arrives whole where autograd is off.
    parts: _Function | None = None
    # The layers of PyTorch that its parts still need, and that are switched off inside a mode.
    keys_of_parts: Any = None
    # Whether PyTorch's kernel gives equal bits for these arguments.
    keeps: Callable[[list[torch.Tensor], Args, Kwargs], bool] | None = None
    replacement: _Function | None = None
    # Autocast may have changed its types, and does that differently on each device.
    autocasts: bool = False


# By identity, since hashing an operator runs Python code.
_ROUTES: dict[int, Route] = {}


def route_of(operator: Any) -> Route:
    return _ROUTES.get(id(operator)) or _ROUTES.setdefault(id(operator), _find(operator))


def _has_kernel(operator: Any, *keys: str) -> bool:
    name = operator.name()
    return torch._C._dispatch_has_kernel(name) and any(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys
    )


def _key_of_parts(operator: Any) -> str | None:
    """Where the dispatcher has a kernel for `operator` that only calls other operators."""
    if operator.namespace == "aten" and operator._opname.removesuffix("_") in _OVER_LISTS:
        key = "CompositeExplicitAutograd"
    elif not _has_kernel(operator, *_KERNEL_KEYS):
        key = "CompositeImplicitAutograd"
    else:
        return None
    return key if _has_kernel(operator, key) else None


def _place_of_determinism(operator: Any) -> int | None:
    """Where a call of samebits may ask for less than equal bits. Its gradient ignores that."""
    names = [argument.name for argument in operator._schema.arguments]
    is_forward = operator.namespace == "samebits" and "grad" not in names
    return names.index("determinism") if is_forward and "determinism" in names else None


def _find(operator: Any) -> Route:
    if not isinstance(operator, torch._ops.OpOverload):
        return Route(operator, f"higher_order.{operator.name()}", operator)
    route = Route(operator, str(operator.overloadpacket), operator._op)
    if key := _key_of_parts(operator):
        route.parts = functools.partial(operator._op_dk, getattr(torch._C.DispatchKey, key))
        keys = [key for key in _LAYERS if not _has_kernel(operator, key)] + _ALWAYS_NEEDED
        sets = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)) for key in keys]
        route.keys_of_parts = functools.reduce(torch._C.DispatchKeySet.__or__, sets)
        route.autocasts = _has_kernel(operator, *_AUTOCAST)
    elif (place := _place_of_determinism(operator)) is not None:
        route.keeps = lambda tensors, args, kwargs: args[place] in (None, "gpu_to_gpu")
    elif allowed.only_moves(operator):
        route.moves = True
    elif operator.namespace == "aten":
        name, overload = forms.functional(operator)
        route.keeps = allowed.CONDITIONS.get(name)
        if replacement := REPLACEMENTS.get(f"{name}.{overload}") or REPLACEMENTS.get(name):
            route.replacement = forms.adapted(replacement, operator)
        route.autocasts = name == "reciprocal" or bool(replacement and "copy" not in name)
    return route
