"""The environment variables that set the package up."""

import os
from collections.abc import Callable

from samebits import _native

_SETTERS: dict[str, Callable[[str], None]] = {
    "SAMEBITS_NUM_THREADS": lambda text: _native.set_num_threads(int(text)),
    "SAMEBITS_SIMD": _native.set_simd,
    "SAMEBITS_PTX_TARGET": _native.limit_ptx_target,
}


def apply() -> None:
    for name, setter in _SETTERS.items():
        if text := os.environ.get(name, "").strip():
            try:
                setter(text)
            except ValueError as error:
                raise ValueError(f"{name} is {text!r}: {error}") from None
