"""Times the `samebits` command, `diff` and `digest` beside their peers, on files that it writes.

cargo build --release -p samebits-cli && python bench/files.py target/release/samebits FOLDER
"""

import argparse
import functools
import hashlib
import re
import resource
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import samebits as sb
import torch
from safetensors.numpy import save_file

Call = Callable[[], object]
# A name, our call, the peer's name and its call.
Row = tuple[str, Call, str, Call]


def matrix(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, columns), np.float32)


def nudged(x: np.ndarray) -> np.ndarray:
    """Nearly every element, a few ulps away."""
    return (x.view(np.uint32) ^ (x.view(np.uint32) >> 8 & 15)).view(np.float32)


def write_files(folder: Path) -> None:
    large, small = matrix(2**15, 2**14), matrix(2**13, 2**13)
    np.save(folder / "a.npy", large)
    np.save(folder / "nudged.npy", nudged(large))
    np.save(folder / "fortran.npy", np.asfortranarray(large))
    np.save(folder / "big_endian.npy", large.astype(">f4"))
    np.save(folder / "tiny.npy", small[0, :100])
    parts = {f"layers.{n}": part for n, part in enumerate(np.split(large, 64))}
    save_file(parts, folder / "a.safetensors")
    np.savez(folder / "a.npz", **parts)
    np.savez_compressed(folder / "deflated.npz", x=small)
    np.savez_compressed(folder / "deflated_nudged.npz", x=nudged(small))
    many = {f"layers.{n}.bias": row for n, row in enumerate(small.reshape(-1, 64)[:100_000])}
    save_file(many, folder / "many.safetensors")
    np.savez(folder / "many.npz", **many)
    for name in ("a.npy", "a.safetensors", "tiny.npy", "deflated.npz", "many.safetensors"):
        shutil.copy(folder / name, folder / f"copy_of_{name}")


def command_rows(command: Path, folder: Path) -> Iterator[Row]:
    def program(*words: Any) -> Call:
        def call() -> None:
            status = subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL).returncode
            assert status in (0, 1)

        return call

    def load_and_compare(*names: str) -> bool:
        a, b = (np.load(folder / name, None if "npz" in name else "r") for name in names)
        pairs = ((a[name], b[name]) for name in a) if "npz" in names[0] else [(a, b)]
        return all([np.array_equal(*pair) for pair in pairs])  # noqa: C419

    for name in ("a.npy", "a.safetensors", "tiny.npy", "deflated.npz", "many.safetensors"):
        pair = (name, f"copy_of_{name}")
        yield f"diff {name} copy", program(command, "diff", *pair), "cmp", program("cmp", *pair)
    for pair in [
        ("a.npy", "nudged.npy"),
        ("a.npy", "fortran.npy"),
        ("a.npy", "big_endian.npy"),
        ("deflated.npz", "deflated_nudged.npz"),
        ("many.npz", "many.npz"),
    ]:
        peer = functools.partial(load_and_compare, *pair)
        yield f"diff {' '.join(pair)}", program(command, "diff", *pair), "np.array_equal", peer
    for path in sorted(folder.iterdir()):
        if not re.search("copy|nudged", path.name):
            ours, peer = program(command, "stats", path.name), program("sha256sum", path.name)
            yield f"stats {path.name}", ours, "sha256sum", peer


def python_rows() -> Iterator[Row]:
    for shape in [(10, 10), (2**13, 2**13)]:
        a = matrix(*shape)
        for label, b in [("copy", a.copy()), ("Fortran", np.asfortranarray(a))]:
            for peer, pair in [
                (np.testing.assert_array_equal, (a, b)),
                (torch.equal, (torch.from_numpy(a), torch.from_numpy(b))),
            ]:
                ours = functools.partial(sb.testing.assert_same_bits, *pair)
                name = f"assert_same_bits {shape} {label}"
                yield name, ours, peer.__name__, functools.partial(peer, *pair)
        ours, peer = (functools.partial(call, a, nudged(a)) for call in (sb.diff, np.allclose))
        yield f"diff {shape} nudged", ours, "allclose", peer
        ours, peer = (functools.partial(call, a) for call in (sb.digest, hashlib.sha256))
        yield f"digest {shape}", ours, "hashlib.sha256", peer


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(call: Call, repeats: int) -> tuple[float, float]:
    start, cpu_start = time.perf_counter(), cpu_seconds()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats, (cpu_seconds() - cpu_start) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("folder", type=Path, help="for 16 GB of files, which later runs reuse")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression on a row")
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        arguments.folder.mkdir()
        write_files(arguments.folder)

    print("| Case | Peer | Peer, ms | its CPU | Ours, ms | our CPU | Ratio |")
    print("|---|---|---:|---:|---:|---:|---:|")
    rows = [*command_rows(arguments.command.resolve(), arguments.folder), *python_rows()]
    for name, ours, peer_name, peer in rows:
        if re.search(arguments.filter, name):
            # The first run fills the page cache. The best of the next three counts.
            repeats = max(1, int(0.02 / measure(ours, 1)[0]))
            theirs, own = (min(measure(call, repeats) for _ in range(3)) for call in (peer, ours))
            times = " | ".join(f"{seconds * 1e3:.4g}" for seconds in (*theirs, *own))
            print(f"| {name} | {peer_name} | {times} | {theirs[0] / own[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
