"""The `samebits` command, which `python -m samebits` also runs."""

import signal
import sys

from samebits._native import _run_command


def main() -> int:
    # Python's own handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
