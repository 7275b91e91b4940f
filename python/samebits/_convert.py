"""Making NumPy arrays of other objects, without losing anything on the way."""

import array as buffers
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's limit on axes.
_MAX_DEPTH = 64
# Sequences whose items are all of one plain type.
_FLAT = (str, bytes, bytearray, memoryview, range, buffers.array)


def _doubtful_parts(x: object, argument: str, depth: int = 0) -> Iterator[object]:
    """What nested sequences hold, but for numbers that any conversion keeps."""
    if isinstance(x, _FLAT) or not isinstance(x, Sequence):
        yield x
    elif depth == _MAX_DEPTH:
        raise ValueError(f"{argument} is nested more than {_MAX_DEPTH} deep")
    elif set(map(type, x)) != {float}:
        for item in x:
            if not (isinstance(item, float) or (isinstance(item, int) and abs(item) <= 2**53)):
                yield from _doubtful_parts(item, argument, depth + 1)


def _refuse_mask(part: object, argument: str) -> None:
    if (ma := sys.modules.get("numpy.ma")) and isinstance(part, ma.MaskedArray):
        raise TypeError(
            f"{argument} holds a masked array, whose mask would be ignored: "
            "use .compressed() or .filled()"
        )


def _refuse_rounding(part: NDArray[Any], argument: str) -> None:
    if part.dtype.kind in "iu":
        for integer in part[abs(part.astype(float)) >= 2**53].tolist():
            if float(integer) != integer:
                raise ValueError(f"{argument} holds {integer}, which NumPy would round to a float")


def as_array(x: object, argument: str) -> NDArray[Any]:
    # NumPy would take bytes for one string.
    source = memoryview(x) if type(x) is bytes else x
    parts = [*_doubtful_parts(source, argument)]
    for part in parts:
        _refuse_mask(part, argument)
    try:
        array = np.asanyarray(source)
    except ValueError as error:
        raise ValueError(f"{argument} cannot be made an array: {error}") from None
    _refuse_mask(array, argument)
    if isinstance(x, Sequence):
        for converted in map(np.asanyarray, parts):
            _refuse_mask(converted, argument)
            if array.dtype.kind == "f":
                _refuse_rounding(converted, argument)
    return np.asarray(array)
