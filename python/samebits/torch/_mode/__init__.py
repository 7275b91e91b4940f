"""The mode: it sees each operator that runs, and keeps it, replaces it or lists it."""

import struct
import warnings
from collections import Counter
from types import TracebackType
from typing import Any, Self

import torch
from numpy.exceptions import AxisError
from torch import Tensor
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode_stack,
    is_traceable_wrapper_subclass_type,
)

from samebits.torch._library import below_autograd
from samebits.torch._mode import composites
from samebits.torch._mode.operands import Args, Kwargs, is_dense, is_plain, tensors_in
from samebits.torch._mode.routes import Route, route_of

# It equals zero while the thread flushes subnormals, which CUDA does not.
_SUBNORMAL = struct.unpack("<d", struct.pack("<Q", 1))[0]


class NotCoveredError(RuntimeError):
    """A strict mode met an operator whose bits may differ between devices."""


class NotCoveredWarning(UserWarning):
    """A mode ran operators whose bits may differ between devices."""


class mode(TorchDispatchMode):
    """Within `with mode():`, PyTorch's operators use samebits wherever it covers them.

    `uncovered` counts the calls of each operator that may still differ between devices, and leaving
    the block warns of those. With `strict`, the first raises `NotCoveredError`.
    """

    supports_higher_order_operators = True

    def __init__(self, *, strict: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.strict = strict
        self.uncovered: Counter[str] = Counter()

    def __enter__(self) -> Self:
        composites.intercept(_active_modes)
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        super().__exit__(kind, error, traceback)  # type: ignore[no-untyped-call]
        if self.uncovered and error is None:
            names = ", ".join(sorted(self.uncovered))
            message = f"samebits does not cover these, which may differ between devices: {names}"
            warnings.warn(message, NotCoveredWarning, stacklevel=2)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        route, kwargs = route_of(func), kwargs or {}
        if _SUBNORMAL == 0.0:
            self.note("flush_denormal", args, kwargs)
        if types and (subclasses := [kind for kind in types if kind is not Tensor]):
            if all(map(is_traceable_wrapper_subclass_type, subclasses)):
                # The subclass calls operators on what it wraps, and those come back here.
                return NotImplemented
        elif route.parts and all(map(is_dense, tensors_in(args, kwargs))):
            return self._run_parts(route, args, kwargs)
        elif (route.keeps or route.replacement) and not route.moves:
            return self._run_covered(route, args, kwargs)
        if not route.moves:
            self.note(route.name, args, kwargs)
        return route.stock(*args, **kwargs)

    def _run_parts(self, route: Route, args: Args, kwargs: Kwargs) -> Any:
        if route.autocasts and _caller_uses_autocast():
            self.note("autocast", args, kwargs)
        included = torch._C._dispatch_tls_local_include_set()
        hidden = torch._C._dispatch_tls_local_exclude_set()
        with torch._C._RestorePythonTLSSnapshot():  # type: ignore[attr-defined]
            needed = route.keys_of_parts - torch._C._dispatch_tls_local_exclude_set()
            with torch._C._ForceDispatchKeyGuard(included, hidden - needed):
                # `with self` would also set flags that all threads share.
                torch._C._push_on_torch_dispatch_stack(self)
                try:
                    return route.parts and route.parts(*args, **kwargs)
                finally:
                    torch._C._pop_torch_dispatch_stack(None)

    def _run_covered(self, route: Route, args: Args, kwargs: Kwargs) -> Any:
        if route.autocasts and _caller_uses_autocast():
            self.note("autocast", args, kwargs)
        failure = None
        tensors = tensors_in(args, kwargs)
        if route.keeps and route.keeps(tensors, args, kwargs):
            return route.stock(*args, **kwargs)
        if route.replacement and all(map(is_plain, tensors)):
            try:
                return below_autograd(route.replacement, *args, **kwargs)
            except (TypeError, ValueError, IndexError, RuntimeError) as error:
                is_bad_index = isinstance(error, IndexError) and not isinstance(error, AxisError)
                # PyTorch would answer that with an assertion, which ends all use of the GPU.
                if is_bad_index and any(tensor.is_cuda for tensor in tensors):
                    raise
                failure = error
        # PyTorch raises its own error for a bad call. A good one is beyond what samebits covers.
        result = route.stock(*args, **kwargs)
        if isinstance(failure, RuntimeError):
            raise failure
        self.note(route.name, args, kwargs)
        return result

    def note(self, name: str, args: Args, kwargs: Kwargs) -> None:
        """Lists a call whose bits may differ between devices."""
        self.uncovered[name] += 1
        if self.strict:
            dtypes = sorted({str(tensor.dtype) for tensor in tensors_in(args, kwargs)})
            raise NotCoveredError(
                f"samebits does not cover {name}{' of ' if dtypes else ''}{', '.join(dtypes)}, "
                "which may differ between devices"
            )


def _active_modes() -> list[mode]:
    return [active for active in _get_current_dispatch_mode_stack() if isinstance(active, mode)]


def _caller_uses_autocast() -> bool:
    # PyTorch hides autocast from a mode.
    with torch._C._RestorePythonTLSSnapshot():  # type: ignore[attr-defined]
        return torch._C._is_any_autocast_enabled()
