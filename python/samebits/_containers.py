"""Finding the arrays that `diff` and `digest` are given."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

# A container that holds itself is deeper than any.
_MAX_DEPTH = 64
_NUMBERS = (int, float, np.generic)


def _is_array(x: object, depth: int) -> bool:
    """Whether `x` is no container. Lists of nothing but numbers are arrays."""
    if depth > _MAX_DEPTH:
        return False
    if isinstance(x, list | tuple):
        return all(
            isinstance(item, _NUMBERS)
            or (isinstance(item, list | tuple) and _is_array(item, depth + 1))
            for item in x
        )
    return not isinstance(x, Mapping)


def _collect(
    container: Any, prefix: str, argument: str, depth: int, found: dict[str, object]
) -> None:
    if depth > _MAX_DEPTH:
        raise ValueError(f"{argument} is nested more than {_MAX_DEPTH} deep")
    items: Iterable[tuple[object, object]]
    items = container.items() if isinstance(container, Mapping) else enumerate(container)
    for key, value in items:
        name = f"{prefix}{key}"
        if value is None:
            continue
        if not _is_array(value, depth):
            _collect(value, f"{name}.", argument, depth + 1, found)
        elif name in found:
            raise ValueError(f"{argument} has two arrays that are named {name!r}")
        else:
            found[name] = value


def named_arrays(x: object, argument: str) -> list[tuple[str, object]] | None:
    """The arrays in nested mappings and lists, named by their keys with dots between. `None` if `x`
    is one array."""
    if _is_array(x, 0):
        return None
    found: dict[str, object] = {}
    _collect(x, "", argument, 0, found)
    return list(found.items())


def nibbles(packed: Any) -> Any:
    """The halves of a PyTorch tensor's bytes along its last axis, the low one first."""
    halves = sys.modules["torch"].stack([packed & 15, packed >> 4], dim=-1)
    return halves.flatten(-2) if packed.dim() else halves
