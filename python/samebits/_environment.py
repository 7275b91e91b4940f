"""The environment variables that set the package up."""

import os
import sys

from samebits._native import _apply_environment


def _is_command() -> bool:
    """Whether the `samebits` command is importing the package, which precedes its `main`."""
    program, *arguments = sys.argv or [""]
    if program == "-m" and len(arguments) < len(sys.orig_argv):
        # The module's name comes just before its arguments.
        return sys.orig_argv[-len(sys.argv)] in ("samebits", "-msamebits")
    return os.path.basename(program) in ("samebits", "samebits.exe")


def apply() -> None:
    try:
        _apply_environment()
    except ValueError as error:
        if not _is_command():
            raise
        # A traceback's status is 1, which the command gives for "different".
        print(f"samebits: {error}", file=sys.stderr)
        raise SystemExit(2) from None
