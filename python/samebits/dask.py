"""Lazy reductions of Dask arrays, with the bits of the in-memory calls for any chunking."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import samebits as sb

try:
    import dask.array as da
    import dask.config
    from dask.array.utils import meta_from_array
except ImportError as error:
    raise ImportError("samebits.dask needs Dask: pip install 'dask[array]'") from error

__all__ = ["max", "mean", "min", "sum"]

_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_SplitEvery: TypeAlias = int | dict[int, int] | None
# What tasks hand on: an accumulator, or an array of rows that is yet to be reduced over axis 0.
_Part: TypeAlias = Any

_EXTREMES = ("min", "max")


def sum(
    x: da.Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    initial: SupportsFloat | None = None,
    split_every: _SplitEvery = None,
) -> da.Array:
    """`samebits.sum` of a Dask array. The type of `x` must hold `initial` exactly."""
    return _reduce("sum", x, axis, keepdims, split_every, dtype=dtype, initial=initial)


def mean(
    x: da.Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    split_every: _SplitEvery = None,
) -> da.Array:
    """`samebits.mean` of a Dask array."""
    return _reduce("mean", x, axis, keepdims, split_every, dtype=dtype)


def min(
    x: da.Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    initial: SupportsFloat | None = None,
    split_every: _SplitEvery = None,
) -> da.Array:
    """`samebits.min` of a Dask array."""
    return _reduce("min", x, axis, keepdims, split_every, initial=initial)


def max(
    x: da.Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    initial: SupportsFloat | None = None,
    split_every: _SplitEvery = None,
) -> da.Array:
    """`samebits.max` of a Dask array."""
    return _reduce("max", x, axis, keepdims, split_every, initial=initial)


def _reduce(
    name: str, x: da.Array, axis: Any, keepdims: bool, split_every: _SplitEvery, **options: Any
) -> da.Array:
    if not isinstance(x, da.Array):
        kind = f"{type(x).__module__}.{type(x).__qualname__}"
        raise TypeError(f"x is a {kind}, not a Dask array: use samebits.{name}")
    # Dask would silently drop chunks for a 1 in a dict.
    if split_every is None:
        split_every = dask.config.get("split_every", None)
    groups = split_every.values() if isinstance(split_every, dict) else [split_every]
    if split_every is not None and not all(isinstance(n, Integral) and int(n) > 1 for n in groups):
        raise ValueError(f"split_every is {split_every!r}, and must be an integer of at least 2")

    # The in-memory call on a stand-in checks the arguments and gives the result's type.
    like = np.empty_like(meta_from_array(x), shape=(0,))
    stand_in = np.ones_like(like, shape=tuple(int(length != 0) for length in x.shape))
    result = getattr(sb, name)(stand_in, axis, keepdims=keepdims, **options)
    if "dtype" in options:
        options["dtype"] = result.dtype
    if name == "sum" and options["initial"] is not None:
        _as_term(options["initial"], x.dtype)

    def step(function: Callable[..., _Part], **more: Any) -> Callable[..., _Part]:
        return partial(function, name=name, like=like, **more)

    reduced: da.Array = da.reduction(
        x,
        chunk=step(_start),
        combine=step(_combine),
        aggregate=step(_finish, options=options),
        axis=None if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim))),
        keepdims=keepdims,
        dtype=result.dtype,
        split_every=split_every,
        name=f"samebits_{name}",
        concatenate=False,
        meta=meta_from_array(result),
    )
    return reduced


def _as_term(initial: SupportsFloat, dtype: np.dtype[Any]) -> Any:
    """`initial` in the only type that an accumulator takes."""
    term = sb.max(np.empty(0, dtype), initial=initial)
    # Python's numbers compare exactly; NumPy's would round first.
    held, asked = term.item(), np.asarray(initial).item()
    equal = held == asked and math.copysign(1, held) == math.copysign(1, asked)
    if not (equal or (math.isnan(held) and math.isnan(asked))):
        raise ValueError(f"initial is {initial}, which {dtype.name} cannot hold exactly")
    return term


def _accumulator_is_smaller(rows: int, dtype: np.dtype[Any]) -> bool:
    one, none = (sys.getsizeof(sb.Accumulator(dtype, length)) for length in (1, 0))
    return rows * dtype.itemsize > one - none


def _start(chunk: Any, axis: tuple[int, ...], keepdims: bool, *, name: str, like: Any) -> _Part:
    shape = np.shape(chunk)
    others = [index for index in range(len(shape)) if index not in axis]
    count, kept = math.prod(shape[index] for index in axis), [shape[index] for index in others]
    if name not in _EXTREMES and _accumulator_is_smaller(count, like.dtype):
        return sb.Accumulator(like.dtype, kept).add(chunk, axis)
    # Joining rows would drop a mask or promote a wrong type, so an empty sum refuses those here.
    sb.Accumulator(like.dtype).add(np.expand_dims(chunk, 0)[:0])
    if name in _EXTREMES and count:
        chunk, count = getattr(sb, name)(chunk, axis, keepdims=True), 1
    return np.transpose(chunk, (*axis, *others)).reshape(count, *kept)


def _combine(nested: Any, axis: tuple[int, ...], keepdims: bool, *, name: str, like: Any) -> _Part:
    parts = [*_flatten(nested)]
    if _has_accumulator(parts):
        return _accumulate(parts, like)
    return _start(np.concatenate(parts), (0,), keepdims, name=name, like=like)


def _finish(
    nested: Any,
    axis: tuple[int, ...],
    keepdims: bool,
    *,
    name: str,
    like: Any,
    options: dict[str, Any],
) -> Any:
    parts = [*_flatten(nested)]
    if _has_accumulator(parts):
        total = _accumulate(parts, like)
        if (initial := options.get("initial")) is not None:
            terms = np.broadcast_to(_as_term(initial, like.dtype), total.shape)
            total.merge(sb.Accumulator(like.dtype, total.shape).add(terms, ()))
        result = getattr(total, name)(options["dtype"])
    else:
        result = getattr(sb, name)(np.concatenate(parts), 0, **options)
    return np.expand_dims(result, axis) if keepdims else result


def _flatten(nested: Any) -> Iterator[_Part]:
    if isinstance(nested, list):
        for item in nested:
            yield from _flatten(item)
    else:
        yield nested


def _has_accumulator(parts: list[_Part]) -> bool:
    return any(isinstance(part, sb.Accumulator) for part in parts)


def _accumulate(parts: list[_Part], like: Any) -> sb.Accumulator:
    """A new accumulator, since Dask may hand the same parts to another task."""
    shape = next(part.shape for part in parts if isinstance(part, sb.Accumulator))
    # Adding no rows gives it the chunks' kind and device, which pickled parts have lost.
    total = sb.Accumulator(like.dtype, shape).add(np.empty_like(like, shape=(0, *shape)), 0)
    for part in parts:
        if isinstance(part, sb.Accumulator):
            total.merge(part)
        else:
            total.add(part, 0)
    return total
