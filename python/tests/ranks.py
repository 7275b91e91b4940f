"""Runs a function of a test module in several processes."""

import json
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def start(function, size, *arguments):
    """Calls `function(name, rank, size, *arguments)` in each of `size` new processes."""
    name, module = f"test-{secrets.token_hex(8)}", function.__module__
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"}
    return [
        subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"import json, {module}; print(json.dumps("
                f"{module}.{function.__name__}(*{(name, rank, size, *arguments)!r})))",
            ],
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )
        for rank in range(size)
    ]


def results(processes):
    """What each returned, or minus the signal that ended it."""

    def stop_all():
        for process in processes:
            process.kill()

    def output(process):
        try:
            return process.communicate(timeout=500)[0]
        finally:
            # The others would wait for a rank that has raised or is stuck.
            if process.returncode is None or process.returncode > 0:
                stop_all()

    with ThreadPoolExecutor(len(processes)) as threads:
        printed = list(threads.map(output, processes))
    assert all(process.returncode <= 0 for process in processes), "a rank raised"
    return [
        process.returncode or json.loads(text.splitlines()[-1])
        for process, text in zip(processes, printed, strict=True)
    ]


def run(function, size, *arguments):
    return results(start(function, size, *arguments))
