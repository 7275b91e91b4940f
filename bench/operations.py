"""Each operation: our call, the peers' calls, and a check of our result."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import data
import numpy as np
import samebits as sb
import torch
from cases import Case
from torch import Tensor


@dataclass(frozen=True)
class Operation:
    ours: Callable[[Any], Any]
    is_right: Callable[[Tensor, Tensor], bool]
    peers: dict[str, Callable[[Any], Any]]
    # Makes the call's argument from the case's array.
    prepare: Callable[[Tensor], Any] = lambda x: x


def _exact_sum(x: Tensor) -> Fraction:
    """Adds the integer significands of each exponent, in halves that cannot overflow."""
    total = Fraction(0)
    for part in x.flatten().split(1 << 24):
        fractions, exponents = torch.frexp(part.double())
        significands = (fractions * 2.0**53).long()
        # Several slots for each exponent keep a GPU's atomic additions apart.
        slots = (exponents.long() + 1100) * 64 + torch.arange(len(part), device=x.device) % 64
        for shift, half in ((0, significands % 2**27), (27, significands >> 27)):
            sums = half.new_zeros(2200 * 64).index_add_(0, slots, half).view(-1, 64).sum(1)
            for slot, multiple in enumerate(sums.tolist()):
                if multiple:
                    total += multiple * Fraction(2) ** (slot - 1100 - 53 + shift)
    return total


def _is_nearest(x: Tensor, result: Tensor, divisor: int) -> bool:
    if x.float().isnan().any():
        return bool(result.isnan())
    exact = _exact_sum(x) / divisor
    if not result.is_floating_point():
        return exact == result.item()
    neighbours = (result.nextafter(result.new_tensor(end)) for end in (-math.inf, math.inf))
    error = abs(Fraction(result.item()) - exact)
    return all(error <= abs(Fraction(neighbour.item()) - exact) for neighbour in neighbours)


def _xsum(x: np.ndarray) -> float:
    import xsum

    accumulator = xsum.xsum_large_accumulator()
    xsum.xsum_add(accumulator, x)
    return xsum.xsum_round(accumulator)


def _like(peer: Callable[[Tensor], Tensor], ours: Callable[[Any], Any], **others: Any) -> Operation:
    """An operation whose values PyTorch also gets right, once both are widened."""

    def is_right(x: Tensor, result: Tensor) -> bool:
        wide = x.float() if x.is_floating_point() and x.itemsize == 1 else x
        return torch.equal(peer(wide).to(result.dtype).float(), result.float())

    return Operation(ours, is_right, {"torch": peer, **others})


def _cast(dtype: str) -> Operation:
    def call(x: Any) -> Any:
        return sb.cast(x, dtype)

    # PyTorch rounds twice from 64 bits, so it cannot be the check.
    target = getattr(torch, dtype)
    peers = {"torch": lambda x: x.to(target), "numpy": lambda x: x.astype(dtype)}
    return Operation(call, lambda x, result: _same_on_the_cpu(call, x, result), peers)


def _same_on_the_cpu(call: Callable[[Tensor], Any], x: Tensor, result: Any) -> bool:
    """The tests compare the CPU's baseline level with the oracle."""
    simd = sb.get_simd()
    sb.set_simd("baseline")
    expected = call(x.cpu())
    sb.set_simd(simd)
    pairs = zip(tensors(expected), tensors(result), strict=True)
    return all(
        torch.equal(theirs.view(torch.uint8), ours.cpu().view(torch.uint8))
        for theirs, ours in pairs
    )


def tensors(value: Any) -> list[Tensor]:
    return [value.data, value.scales] if isinstance(value, sb.Quantized) else [value]


def _quantize(format: str, **options: Any) -> Operation:
    def call(x: Tensor) -> sb.Quantized:
        return sb.quantize(x, format, **options)

    return Operation(call, lambda x, result: _same_on_the_cpu(call, x, result), {})


def _dequantize(format: str) -> Operation:
    def round_trip(x: Tensor) -> Tensor:
        return sb.dequantize(sb.quantize(x, format), "bfloat16")

    return Operation(
        lambda q: sb.dequantize(q, "bfloat16"),
        lambda x, result: _same_on_the_cpu(round_trip, x, result),
        {},
        lambda x: sb.quantize(x, format),
    )


# Each reduction's peers in PyTorch and NumPy, which take the array and its axes.
_REDUCTIONS: dict[str, tuple[Callable[..., Tensor], Callable[..., Any]]] = {
    "sum": (torch.sum, np.sum),
    "accumulate": (torch.sum, np.sum),
    "nansum": (torch.nansum, np.nansum),
    "mean": (torch.mean, np.mean),
    "min": (torch.amin, np.min),
    "max": (torch.amax, np.max),
    "argmax": (torch.argmax, np.argmax),
    "var": (lambda x, axis: torch.var(x, axis, correction=0), np.var),
    "std": (lambda x, axis: torch.std(x, axis, correction=0), np.std),
    "norm": (
        lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
        lambda x, axis: np.linalg.vector_norm(x, axis=axis),
    ),
    "vecdot": (
        lambda x, axis: torch.linalg.vecdot(*_halves(x), dim=axis),
        lambda x, axis: np.vecdot(*_halves(x), axis=axis),
    ),
}


def _halves(x: Any) -> tuple[Any, Any]:
    return x[: len(x) // 2], x[len(x) // 2 :]


def _accumulate(x: Any, axis: int | None) -> Any:
    shape = () if axis is None else x.shape[:axis] + x.shape[axis + 1 :]
    return sb.Accumulator(x.dtype, tuple(shape)).add(x, axis).sum()


def _reduction(name: str, axis: int | tuple[int, ...] | None) -> Operation:
    """The check is against PyTorch in float64, so it misses the last bit; the tests have that."""
    in_torch, in_numpy = _REDUCTIONS[name]
    others = {"vecdot": lambda x, axis: sb.vecdot(*_halves(x), axis), "accumulate": _accumulate}
    ours = others.get(name) or getattr(sb, name)

    def is_right(x: Tensor, result: Tensor) -> bool:
        wide = x.double()
        expected = in_torch(wide, axis).double()
        unit = torch.finfo(result.dtype).eps if result.is_floating_point() else 0
        slack = 1e-10 * wide.nan_to_num().abs().max().item() ** (1 + (name in ("var", "vecdot")))
        rounded = expected.to(result.dtype).double()
        return torch.allclose(
            result.double(), rounded, 16 * unit, slack + 1e-7 * (x.itemsize < 4), equal_nan=True
        )

    peers = {"torch": lambda x: in_torch(x, axis), "numpy": lambda x: in_numpy(x, axis)}
    return Operation(lambda x: ours(x, axis), is_right, peers)


def _order(name: str) -> Operation:
    """Along the last axis. The name is "sort", "argsort", "sort_with_indices" or "top_" and a k."""
    k = int(name.removeprefix("top_")) if name.startswith("top_") else None

    def is_right(x: Tensor, result: Any) -> bool:
        # PyTorch ties -0 with +0, so indices are checked by the values that they name.
        wide, last = x.double(), result[-1] if isinstance(result, tuple) else result
        found = last.double() if name == "sort" else wide.gather(-1, last)
        return torch.equal(found, wide.sort(descending=k is not None).values[..., :k])

    if name == "sort":
        return Operation(sb.sort, is_right, {"torch": torch.sort, "numpy": np.sort})
    if name == "argsort":
        peers: dict[str, Callable[[Any], Any]] = {
            "torch": lambda x: torch.argsort(x, stable=True),
            "numpy": lambda x: np.argsort(x, stable=True),
        }
        return Operation(sb.argsort, is_right, peers)
    if k is None:
        stable = {"torch": lambda x: torch.sort(x, stable=True)}
        return Operation(lambda x: sb.topk(x, x.shape[-1], largest=False), is_right, stable)
    return Operation(lambda x: sb.topk(x, k), is_right, {"torch": lambda x: torch.topk(x, k)})


def _deterministic(call: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def wrapped(x: Tensor) -> Tensor:
        torch.use_deterministic_algorithms(True)
        result = call(x)
        torch.use_deterministic_algorithms(False)
        return result

    return wrapped


def _near(wide_peer: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], bool]:
    """Checks sums against PyTorch in float64, which misses the last bit; the tests have that."""

    def is_right(x: Tensor, result: Tensor) -> bool:
        wide = x.double()
        unit = torch.finfo(result.dtype).eps if result.is_floating_point() else 0
        slack = 1e-7 * wide.nan_to_num().abs().max().item()
        return torch.allclose(result.double(), wide_peer(wide), unit, slack, equal_nan=True)

    return is_right


def _cumsum(axis: int) -> Operation:
    def in_torch(x: Tensor) -> Tensor:
        return torch.cumsum(x, axis)

    peers = {"torch": in_torch, "deterministic": _deterministic(in_torch)}
    peers["numpy"] = lambda x: np.cumsum(x, axis)
    return Operation(lambda x: sb.cumsum(x, axis), _near(in_torch), peers)


def _index_add(case: Case) -> Operation:
    index = data.indices(case)
    zeros = torch.zeros(case.groups, *case.lengths[1:], dtype=getattr(torch, case.dtype))
    arrays = (zeros.to(case.device), index)
    host = (data.as_numpy(zeros), index.cpu().numpy())

    def in_torch(source: Tensor) -> Tensor:
        return torch.index_add(arrays[0].to(source.dtype), 0, index, source)

    def in_numpy(source: np.ndarray) -> None:
        np.add.at(host[0].copy(), host[1], source)

    return Operation(
        lambda source: sb.index_add(*(arrays if isinstance(source, Tensor) else host), source),
        _near(in_torch),
        {"torch": in_torch, "deterministic": _deterministic(in_torch), "numpy": in_numpy},
    )


def _segment_sum(case: Case) -> Operation:
    offsets = data.offsets(case)

    def in_torch(x: Tensor) -> Tensor:
        return torch.segment_reduce(x, "sum", offsets=offsets)

    return Operation(lambda x: sb.segment_sum(x, offsets), _near(in_torch), {"torch": in_torch})


def _row_function(case: Case) -> Operation:
    """The norms have a weight, and `layer_norm` a bias."""
    axis, shape = -1 if case.axis == "all" else int(case.axis), case.lengths[-1:]
    count = {"rms_norm": 1, "layer_norm": 2}.get(case.op, 0)
    vectors = [torch.randn(shape, device=case.device).to(getattr(torch, case.dtype))] * count
    ours, peer = getattr(sb, case.op), getattr(torch.nn.functional if count else torch, case.op)

    def theirs(x: Tensor, vectors: list[Tensor] = vectors) -> Tensor:
        return peer(x, shape, *vectors, eps=1e-5) if count else peer(x, axis)

    def is_right(x: Tensor, result: Tensor) -> bool:
        real, eps = theirs(x.double(), [v.double() for v in vectors]), torch.finfo(x.dtype).eps
        return torch.allclose(result.double(), real, 64 * eps, 64 * eps, equal_nan=True)

    call = (lambda x: ours(x, *vectors, eps=1e-5)) if count else (lambda x: ours(x, axis))
    return Operation(call, is_right, {"torch": theirs})


@functools.lru_cache(maxsize=2)
def of(case: Case) -> Operation:
    if case.op in ("softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"):
        return _row_function(case)
    if case.op == "cumsum":
        return _cumsum(0 if case.axis == "all" else int(case.axis))
    if case.groups:
        return {"index_add": _index_add, "segment_sum": _segment_sum}[case.op](case)
    if "sort" in case.op or case.op.startswith("top_"):
        return _order(case.op)
    if case.axis == "all":
        return OPERATIONS.get(case.op) or _reduction(case.op, None)
    axes = tuple(map(int, case.axis.split(",")))
    return _reduction(case.op, axes if len(axes) > 1 else axes[0])


OPERATIONS = {
    "clamp": _like(
        lambda x: torch.clamp(x, -1, 1), lambda x: sb.clamp(x, -1, 1), numpy=lambda x: x.clip(-1, 1)
    ),
    "relu": _like(torch.relu, sb.relu),
    # Of the first and the second half of the rows; of each row and the first.
    "maximum": _like(
        lambda x: torch.maximum(*_halves(x)),
        lambda x: sb.maximum(*_halves(x)),
        numpy=lambda x: np.maximum(*_halves(x)),
    ),
    "maximum_with_row": _like(
        lambda x: torch.maximum(x, x[0]),
        lambda x: sb.maximum(x, x[0]),
        numpy=lambda x: np.maximum(x, x[0]),
    ),
    **{
        f"cast_to_{dtype}": _cast(dtype)
        for dtype in ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"]
    },
    "quantize_mxfp8": _quantize("mxfp8_e4m3"),
    "quantize_mxfp4": _quantize("mxfp4"),
    "quantize_nvfp4": _quantize("nvfp4", tensor_scale=0.002),
    "quantize_nvfp4_two_pass": _quantize("nvfp4"),
    "dequantize_mxfp8": _dequantize("mxfp8_e4m3"),
    "dequantize_nvfp4": _dequantize("nvfp4"),
    # Timed through a probe kernel; this call only makes an output of the right shape.
    "warp_min": _like(lambda x: x.view(-1, 32).amin(1), lambda x: x[::32].clone()),
    "sum": Operation(
        sb.sum,
        lambda x, result: _is_nearest(x, result, 1),
        {"numpy": np.sum, "torch": torch.sum, "xsum": _xsum},
    ),
    "mean": Operation(
        sb.mean,
        lambda x, result: _is_nearest(x, result, x.numel()),
        {"numpy": np.mean, "torch": torch.mean},
    ),
    "min": Operation(
        sb.min,
        lambda x, result: bool(x.double().min() == result.double()),
        {"numpy": np.min, "torch": torch.amin},
    ),
    "max": Operation(
        sb.max,
        lambda x, result: bool(x.double().max() == result.double()),
        {"numpy": np.max, "torch": torch.amax},
    ),
}
