"""The operators that are replaced together with their gradients.

A mode sees operators after autograd, and by then these have become steps that differ between
devices, or have recorded a gradient that does.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.torch import _functions as functions
from samebits.torch._mode.operands import FLOATS, HALVES, is_plain, require, tensors_in
from samebits.torch._mode.reductions import Dims, as_input, axes
from samebits.torch._steps import converted, reduced_axes, reduced_shape, working_type

_Modes = Callable[[], Sequence[Any]]

# PyTorch passes through this key, before autocast and autograd, only while a mode or a tensor
# subclass is in use. So other code pays nothing for kernels that stay registered.
_KEY = "PythonTLSSnapshot"
_LIBRARY = torch.library.Library("aten", "IMPL")
_LOCK = threading.Lock()
_intercepted: set[str] = set()


def _normalized(
    norm: Callable[..., Tensor],
    x: Tensor,
    shape: Sequence[int],
    parameters: Sequence[Tensor | None],
    eps: float,
) -> Tensor:
    """`norm` over the last axes, which have `shape`."""
    require(x.dtype in FLOATS and shape and list(x.shape[-len(shape) :]) == list(shape))
    require(all(list(each.shape) == list(shape) for each in parameters if each is not None))
    if len(shape) == 1:
        return norm(x, *parameters, eps=eps).contiguous()
    flat = [None if each is None else each.flatten() for each in parameters]
    return norm(x.flatten(-len(shape)), *flat, eps=eps).contiguous().view(x.shape)


def rms_norm(
    input: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    eps = torch.finfo(working_type(input.dtype)).eps if eps is None else eps
    return _normalized(functions.rms_norm, input, shape, [weight], eps)


def layer_norm(
    input: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    dtypes = {each.dtype for each in (weight, bias) if each is not None}
    require(dtypes <= {input.dtype} or (input.dtype in HALVES and dtypes == {torch.float32}))
    return _normalized(functions.layer_norm, input, shape, [weight, bias], eps)


def logsumexp(self: Tensor, dim: Sequence[int], keepdim: bool = False) -> Tensor:
    require(dim)
    if self.dtype not in FLOATS:
        self = converted(self, torch.get_default_dtype())
    reduced = reduced_axes(axes(self, dim), self.ndim)
    if len(reduced) == 1:
        return functions.logsumexp(self, reduced[0], keepdims=keepdim)
    kept = [axis for axis in range(self.ndim) if axis not in reduced]
    length = math.prod(self.shape[axis] for axis in reduced)
    rows = self.permute((*kept, *reduced)).reshape(*(self.shape[axis] for axis in kept), length)
    return functions.logsumexp(rows).view(reduced_shape(self.shape, reduced, keepdim))


def nanmean(
    self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    require(self.dtype in FLOATS)
    return functions.nanmean(as_input(self, dtype), axes(self, dim), keepdims=keepdim, dtype=dtype)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    require(x.dtype in FLOATS)
    return functions.vecdot(x, y, dim)


REPLACEMENTS: dict[str, Callable[..., Tensor]] = {
    "rms_norm": rms_norm,
    "layer_norm": layer_norm,
    "logsumexp": logsumexp,
    "nanmean": nanmean,
    "linalg_vecdot": vecdot,
}


def _may_replace(tensors: list[Tensor]) -> bool:
    """Subclasses, transforms and tangents need PyTorch's own steps."""
    return (
        all(is_plain(tensor) and not _has_own_dispatch(tensor) for tensor in tensors)
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
    )


def _has_own_dispatch(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _awaits_autocast(name: str, device: str) -> bool:
    """Autocast calls the operator again once it has cast the arguments."""
    return torch.is_autocast_enabled(device) and torch._C._dispatch_has_kernel_for_dispatch_key(
        f"aten::{name}", f"Autocast{device.upper()}"
    )


def _kernel(find_modes: _Modes, name: str, stock: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    modes, tensors = find_modes(), tensors_in(args, kwargs)
    if modes and _may_replace(tensors):
        if torch._C._is_any_autocast_enabled():
            for mode in modes:
                mode.note("autocast", args, kwargs)
        if not _awaits_autocast(name, tensors[0].device.type):
            # PyTorch raises its own error for a bad call; the mode sees the steps of a good one.
            with contextlib.suppress(TypeError, ValueError):
                return REPLACEMENTS[name](*args, **kwargs)
    return stock.call_boxed(keys, *args, **kwargs)


def intercept(find_modes: _Modes) -> None:
    """From now on, the operators are replaced wherever `find_modes` finds one."""
    with _LOCK:
        for name in REPLACEMENTS.keys() - _intercepted:
            stock = torch.library.get_kernel(f"aten::{name}", _KEY)
            kernel = functools.partial(_kernel, find_modes, name, stock)
            _LIBRARY.impl(name, kernel, _KEY, with_keyset=True)
            _intercepted.add(name)
