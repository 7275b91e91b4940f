"""Each operation: our call, the peers' calls, and a check of our result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import samebits as sb
import torch
from torch import Tensor


@dataclass(frozen=True)
class Operation:
    ours: Callable[[Any], Any]
    is_right: Callable[[Tensor, Tensor], bool]
    peers: dict[str, Callable[[Any], Any]]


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


OPERATIONS = {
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
