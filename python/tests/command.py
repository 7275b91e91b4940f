"""Running the `samebits` command, and writing files for it byte by byte."""

import json
import struct
import subprocess
import sys

COMMAND = [sys.executable, "-m", "samebits"]


def run(*words, status=0, stderr="", **options):
    """What the command prints."""
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (status, stderr)
    return done.stdout


def run_json(*words, **options):
    return json.loads(run(*words, "--json", **options))


def refusal(*words, **options):
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=60, **options)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def digests(path, *words, **options):
    """The digest of each tensor, by name."""
    (file,) = run_json("stats", path, *words, **options)["files"]
    return {tensor["name"]: tensor["digest"] for tensor in file["tensors"]}


def npy_bytes(descr="'<f4'", shape="(1,)", data=b"\0" * 4):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data


def safetensors_bytes(data, **entries):
    """Each entry is a dtype, a shape and two offsets."""
    fields = ("dtype", "shape", "data_offsets")
    header = {name: dict(zip(fields, entry, strict=True)) for name, entry in entries.items()}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data
