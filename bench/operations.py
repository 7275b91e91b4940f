"""Each operation: our call, the peers' calls, and a check of our result."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import checks
import data
import numpy as np
import samebits as sb
import torch
from cases import Case
from torch import Tensor

Call = Callable[[Any], Any]


@dataclass(frozen=True)
class Operation:
    ours: Call
    is_right: checks.Check
    peers: dict[str, Call]
    # Makes the call's argument from the case's array.
    prepare: Callable[[Tensor], Any] = lambda x: x
    # The arrays that the Rust call takes, from that argument.
    inputs: Callable[[Any], Sequence[Tensor]] = checks.tensors


def _halves(x: Any) -> tuple[Any, Any]:
    return x[: len(x) // 2], x[len(x) // 2 : len(x) // 2 * 2]


def _like(peer: Call, ours: Call, **others: Call) -> Operation:
    """An operation whose values PyTorch also gets right."""
    return Operation(ours, checks.near(peer, 0, 0), {"torch": peer, **others})


def _of_halves(name: str) -> Operation:
    ours, in_torch, in_numpy = (getattr(library, name) for library in (sb, torch, np))
    operation = _like(
        lambda x: in_torch(*_halves(x)),
        lambda x: ours(*_halves(x)),
        numpy=lambda x: in_numpy(*_halves(x)),
    )
    return dataclasses.replace(operation, inputs=_halves)


def _cast(dtype: str) -> Operation:
    def call(x: Any) -> Any:
        return sb.cast(x, dtype)

    # PyTorch rounds twice from 64 bits, so it is no check. Without a copy it may do nothing.
    target = getattr(torch, dtype)
    peers = {"torch": lambda x: x.to(target, copy=True), "numpy": lambda x: x.astype(dtype)}
    return Operation(call, checks.same_on_the_baseline(call), peers)


def _quantize(format: str, **options: Any) -> Operation:
    def call(x: Tensor) -> sb.Quantized:
        return sb.quantize(x, format, **options)

    return Operation(call, checks.same_on_the_baseline(call), {})


def _dequantize(format: str) -> Operation:
    return Operation(
        lambda q: sb.dequantize(q, "bfloat16"),
        checks.same_on_the_baseline(lambda x: sb.dequantize(sb.quantize(x, format), "bfloat16")),
        {},
        lambda x: sb.quantize(x, format),
    )


# Each reduction's peers in PyTorch and NumPy, which take the array and its axes.
_REDUCTIONS: dict[str, tuple[Callable[..., Tensor], Callable[..., Any]]] = {
    "sum": (torch.sum, np.sum),
    "accumulate": (torch.sum, np.sum),
    "nansum": (torch.nansum, np.nansum),
    "mean": (torch.mean, np.mean),
    "nanmean": (torch.nanmean, np.nanmean),
    "min": (torch.amin, np.min),
    "max": (torch.amax, np.max),
    "nanmin": (torch.amin, np.nanmin),
    "nanmax": (torch.amax, np.nanmax),
    "argmin": (torch.argmin, np.argmin),
    "argmax": (torch.argmax, np.argmax),
    "var": (lambda x, axis: torch.var(x, axis, correction=0), np.var),
    "std": (lambda x, axis: torch.std(x, axis, correction=0), np.std),
    "sum_of_squares": (
        lambda x, axis: torch.sum(x * x, axis),
        lambda x, axis: np.sum(x * x, axis),
    ),
    "norm": (
        lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
        lambda x, axis: np.linalg.vector_norm(x, axis=axis),
    ),
    "vecdot": (
        lambda x, axis: torch.linalg.vecdot(*_halves(x), dim=axis or 0),
        lambda x, axis: np.vecdot(*_halves(x), axis=axis or 0),
    ),
}


def _accumulate(x: Any, axis: int | None) -> Any:
    shape = () if axis is None else x.shape[:axis] + x.shape[axis + 1 :]
    return sb.Accumulator(x.dtype, tuple(shape)).add(x, axis).sum()


def _reduction(name: str, axis: int | tuple[int, ...] | None) -> Operation:
    in_torch, in_numpy = _REDUCTIONS[name]
    others = {
        "vecdot": lambda x, axis: sb.vecdot(*_halves(x), axis or 0),
        "accumulate": _accumulate,
    }
    ours = others.get(name) or getattr(sb, name)
    power = 2 if name in ("var", "vecdot", "sum_of_squares") else 1
    is_right = checks.near(lambda x: in_torch(x, axis), 16, 1e-10, power)
    calls = [lambda x, call=call: call(x, axis) for call in (ours, in_torch, in_numpy)]
    if axis is None and name in ("sum", "mean", "min", "max"):
        calls = [ours, in_torch, in_numpy]
    if axis is None and name in ("sum", "mean"):

        def is_right(x: Tensor, result: Tensor) -> bool:
            return checks.nearest_to_sum(x, result, x.numel() if name == "mean" else 1)

    peers = {"torch": calls[1], "numpy": calls[2], "xsum": _xsum}
    inputs = _halves if name == "vecdot" else checks.tensors
    return Operation(calls[0], is_right, peers, inputs=inputs)


def _xsum(x: np.ndarray) -> float:
    import xsum

    accumulator = xsum.xsum_large_accumulator()
    xsum.xsum_add(accumulator, x)
    return xsum.xsum_round(accumulator)


def _order(name: str) -> Operation:
    """Along the last axis. "top_" is followed by a k. A sort by key has its keys as values."""
    k = int(name.removeprefix("top_")) if name.startswith("top_") else None

    def is_right(x: Tensor, result: Any) -> bool:
        # PyTorch ties -0 with +0, so indices are checked by the values that they name.
        wide, last = x.double(), checks.tensors(result)[-1]
        found = last.double() if name in ("sort", "sort_by_key") else wide.gather(-1, last)
        return torch.equal(found, wide.sort().values if k is None else wide.topk(k).values)

    def by_key(x: Tensor) -> tuple[Tensor, Tensor]:
        keys, order = torch.sort(x, stable=True)
        return keys, x.gather(-1, order)

    match name:
        case "sort":
            return Operation(sb.sort, is_right, {"torch": torch.sort, "numpy": np.sort})
        case "argsort":
            peers: dict[str, Call] = {
                "torch": lambda x: torch.argsort(x, stable=True),
                "numpy": lambda x: np.argsort(x, stable=True),
            }
            return Operation(sb.argsort, is_right, peers)
        case "sort_by_key":
            return Operation(lambda x: sb.sort_by_key(x, x), is_right, {"torch": by_key})
        case "sort_with_indices":
            stable = {"torch": lambda x: torch.sort(x, stable=True)}
            return Operation(lambda x: sb.topk(x, x.shape[-1], largest=False), is_right, stable)
    return Operation(lambda x: sb.topk(x, k), is_right, {"torch": lambda x: torch.topk(x, k)})


def _with_both_modes(in_torch: Call) -> dict[str, Call]:
    def deterministic(x: Tensor) -> Tensor:
        torch.use_deterministic_algorithms(True)
        try:
            return in_torch(x)
        finally:
            torch.use_deterministic_algorithms(False)

    return {"torch": in_torch, "deterministic": deterministic}


def _cumsum(axis: int) -> Operation:
    peers = _with_both_modes(lambda x: torch.cumsum(x, axis))
    peers["numpy"] = lambda x: np.cumsum(x, axis)
    return Operation(lambda x: sb.cumsum(x, axis), checks.near(peers["torch"], 1, 1e-7), peers)


def _scatter(case: Case) -> Operation:
    """Along the first axis."""
    is_by_row = case.op == "index_add"
    index = data.indices(case, case.lengths[:1] if is_by_row else case.lengths)
    zeros = torch.zeros(case.groups, *case.lengths[1:], dtype=getattr(torch, case.dtype))
    arrays, host = (zeros.to(case.device), index), (data.as_numpy(zeros), index.cpu().numpy())
    ours, theirs = getattr(sb, case.op), getattr(torch, case.op)

    def in_numpy(source: np.ndarray) -> None:
        np.add.at(host[0].copy(), host[1], source)

    peers = _with_both_modes(lambda source: theirs(arrays[0].to(source.dtype), 0, index, source))
    return Operation(
        lambda source: ours(*(arrays if isinstance(source, Tensor) else host), source),
        checks.near(peers["torch"], 1, 1e-7),
        peers | ({"numpy": in_numpy} if is_by_row else {}),
        inputs=lambda source: (*arrays, source),
    )


def _segments(case: Case) -> Operation:
    offsets, name = data.offsets(case), case.op.removeprefix("segment_")
    ours, host = getattr(sb, case.op), offsets.cpu().numpy()
    ufunc = {"sum": np.add, "min": np.minimum, "max": np.maximum}[name]
    starts = host[:-1].clip(max=case.lengths[0] - 1)

    def in_torch(x: Tensor) -> Tensor:
        return torch.segment_reduce(x, name, offsets=offsets)

    def is_right(x: Tensor, result: Tensor) -> bool:
        filled = offsets.diff() > 0
        return checks.near(lambda x: in_torch(x)[filled], 1, 1e-7)(x, result[filled])

    return Operation(
        lambda x: ours(x, offsets if isinstance(x, Tensor) else host),
        is_right,
        {"torch": in_torch, "numpy": lambda x: ufunc.reduceat(x, starts)},
        inputs=lambda x: (x, offsets),
    )


def _row_function(case: Case) -> Operation:
    """The norms have a weight, and `layer_norm` a bias."""
    axis, shape = -1 if case.axis == "all" else int(case.axis), case.lengths[-1:]
    count = {"rms_norm": 1, "layer_norm": 2}.get(case.op, 0)
    vectors = [torch.randn(shape, device=case.device).to(getattr(torch, case.dtype))] * count
    ours, peer = getattr(sb, case.op), getattr(torch.nn.functional if count else torch, case.op)

    def theirs(x: Tensor) -> Tensor:
        if not count:
            return peer(x, axis)
        is_widened = x.dtype != vectors[0].dtype
        return peer(x, shape, *([v.to(x.dtype) for v in vectors] if is_widened else vectors), 1e-5)

    def is_right(x: Tensor, result: Tensor) -> bool:
        error = 64 * torch.finfo(result.dtype).eps
        return torch.allclose(result.double(), theirs(x.double()), error, error, equal_nan=True)

    call = (lambda x: ours(x, *vectors, eps=1e-5)) if count else (lambda x: ours(x, axis))
    return Operation(call, is_right, {"torch": theirs}, inputs=lambda x: (x, *vectors))


@functools.lru_cache(maxsize=2)
def of(case: Case) -> Operation:
    if case.op in _OTHERS:
        return _OTHERS[case.op]
    if case.op in ("softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"):
        return _row_function(case)
    if case.op.startswith("cast_to_"):
        return _cast(case.op.removeprefix("cast_to_"))
    if case.op == "cumsum":
        return _cumsum(0 if case.axis == "all" else int(case.axis))
    if case.groups:
        return _segments(case) if case.op.startswith("segment_") else _scatter(case)
    if "sort" in case.op or case.op.startswith("top_"):
        return _order(case.op)
    axes = case.axes
    return _reduction(case.op, axes[0] if axes and len(axes) == 1 else axes or None)


def _negative_zeros(library: Any) -> Call:
    return lambda x: (x == 0) & library.signbit(x)


_OTHERS = {
    "clamp": _like(
        lambda x: torch.clamp(x, -1, 1), lambda x: sb.clamp(x, -1, 1), numpy=lambda x: x.clip(-1, 1)
    ),
    "fclamp": _like(lambda x: torch.clamp(x, -1, 1), lambda x: sb.fclamp(x, -1, 1)),
    "relu": _like(torch.relu, sb.relu),
    # Of the first and the second half of the rows; of each row and the first.
    **{name: _of_halves(name) for name in ("minimum", "maximum", "fmin", "fmax")},
    "maximum_with_row": _like(
        lambda x: torch.maximum(x, x[0]),
        lambda x: sb.maximum(x, x[0]),
        numpy=lambda x: np.maximum(x, x[0]),
    ),
    "is_negative_zero": _like(
        _negative_zeros(torch), sb.is_negative_zero, numpy=_negative_zeros(np)
    ),
    "has_negative_zero": _like(
        lambda x: _negative_zeros(torch)(x).any(),
        sb.has_negative_zero,
        numpy=lambda x: _negative_zeros(np)(x).any(),
    ),
    "remove_negative_zero": _like(lambda x: x + 0, sb.remove_negative_zero, numpy=lambda x: x + 0),
    "quantize_mxfp8": _quantize("mxfp8_e4m3"),
    "quantize_mxfp4": _quantize("mxfp4"),
    "quantize_nvfp4": _quantize("nvfp4", tensor_scale=0.002),
    "quantize_nvfp4_two_pass": _quantize("nvfp4"),
    "dequantize_mxfp8": _dequantize("mxfp8_e4m3"),
    "dequantize_nvfp4": _dequantize("nvfp4"),
    # Timed through a probe kernel; this call only makes an output of the right shape.
    "warp_min": _like(lambda x: x.view(-1, 32).amin(1), lambda x: x[::32].clone()),
}
