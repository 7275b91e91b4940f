"""Reads cases.toml and breadth.toml."""

import itertools
import math
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Case:
    op: str
    # Lengths joined by "x", each a number or a power such as 2^28.
    shape: str
    # A library, or: "fastest" (of PyTorch and NumPy), "deterministic" (PyTorch in that mode),
    # "memory" (moving as many bytes), "normal_data", "even_places", "one_thread" or
    # "python" (samebits itself with that changed), "one_second".
    peer: str
    group: str = "targets"
    device: str = "cpu"
    dtype: str = "float32"
    # A name from data.py.
    data: str = "normal"
    layout: str = "contiguous"
    # The axes of a reduction, joined by ",".
    axis: str = "all"
    # For segments and scatters: how many there are, and a pattern from data.py.
    groups: int = 0
    places: str = "even"
    # "python" or "rust".
    api: str = "python"
    # "one" or "all", for the peer too.
    threads: str = "one"
    # "work", "host" (the caller's time, without waiting for the GPU) or "first_call".
    clock: str = "work"
    target: float | None = None

    @property
    def lengths(self) -> tuple[int, ...]:
        powers = (length.partition("^") for length in self.shape.split("x"))
        return tuple(int(base) ** int(exponent or 1) for base, _, exponent in powers)

    @property
    def size(self) -> int:
        return math.prod(self.lengths)

    @property
    def axes(self) -> tuple[int, ...]:
        return () if self.axis == "all" else tuple(map(int, self.axis.split(",")))

    @property
    def is_native_to_numpy(self) -> bool:
        return not self.dtype.startswith(("bfloat", "float8"))

    def __str__(self) -> str:
        usual = {"normal", "even", "contiguous", "python", "one", "work"}
        notes = (self.data, self.places, self.layout, self.api, self.threads, self.clock)
        words = [self.device, self.op, self.dtype, self.shape]
        words += [] if self.axis == "all" else [f"axis={self.axis}"]
        words += [f"into {self.groups}"] if self.groups else []
        return " ".join(words + [note for note in notes if note not in usual])


def _expand(fields: dict[str, Any]) -> Iterator[Case]:
    choices = [value if isinstance(value, list) else [value] for value in fields.values()]
    for values in itertools.product(*choices):
        yield Case(**dict(zip(fields, values, strict=True)))


def load() -> Iterator[Case]:
    """Each table gives a case for each of its `rows`, and for each of its `on`."""
    for name in ("cases.toml", "breadth.toml"):
        for table in tomllib.loads(Path(__file__).with_name(name).read_text())["case"]:
            for on, row in itertools.product(table.pop("on", [{}]), table.pop("rows", [{}])):
                yield from _expand(table | on | row)
