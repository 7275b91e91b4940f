"""The environment variables that set the package up."""

import os
import sys
from collections.abc import Callable

from samebits import _native

_SETTERS: dict[str, Callable[[str], None]] = {
    "SAMEBITS_NUM_THREADS": lambda text: _native.set_num_threads(int(text)),
    "SAMEBITS_SIMD": _native.set_simd,
    "SAMEBITS_PTX_TARGET": _native.limit_ptx_target,
}


def _is_command() -> bool:
    """Whether the `samebits` command is importing the package, which precedes its `main`."""
    program, *arguments = sys.argv or [""]
    if program == "-m" and len(arguments) < len(sys.orig_argv):
        # The module's name comes just before its arguments.
        return sys.orig_argv[-len(sys.argv)] in ("samebits", "-msamebits")
    return os.path.basename(program) in ("samebits", "samebits.exe")


def apply() -> None:
    for name, setter in _SETTERS.items():
        if text := os.environ.get(name, "").strip():
            try:
                setter(text)
            except ValueError as error:
                message = f"{name} is {text!r}: {error}"
                if _is_command():
                    # A traceback's status is 1, which the command gives for "different".
                    print(f"samebits: {message}", file=sys.stderr)
                    raise SystemExit(2) from None
                raise ValueError(message) from None
