"""Checks of our results, made before they are timed. Those against PyTorch in float64 miss the
last bit, which the tests have."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import samebits as sb
import torch
from torch import Tensor

# Takes the case's array and our result.
Check = Callable[[Tensor, Any], bool]


def tensors(value: Any) -> list[Tensor]:
    if isinstance(value, sb.Quantized):
        return [value.data, value.scales]
    return list(value) if isinstance(value, tuple) else [value]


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


def nearest_to_sum(x: Tensor, result: Tensor, divisor: int = 1) -> bool:
    if x.float().isnan().any():
        return bool(result.isnan())
    exact = _exact_sum(x) / divisor
    if not result.is_floating_point():
        return exact == result.item()
    neighbours = (result.nextafter(result.new_tensor(end)) for end in (-math.inf, math.inf))
    error = abs(Fraction(result.item()) - exact)
    return all(error <= abs(Fraction(neighbour.item()) - exact) for neighbour in neighbours)


def near(wide_peer: Callable[[Tensor], Tensor], ulps: float, slack: float, power: int = 1) -> Check:
    """`slack` is an absolute error, for each unit of the largest magnitude to `power`."""

    def is_right(x: Tensor, result: Tensor) -> bool:
        wide = x.double()
        unit = torch.finfo(result.dtype).eps if result.is_floating_point() else 0
        error = slack * wide.nan_to_num().abs().max().item() ** power + 1e-7 * (x.itemsize < 4)
        expected = wide_peer(wide)
        if not result.is_floating_point():
            expected = expected.long()
        expected = expected.to(result.dtype).double()
        return torch.allclose(result.double(), expected, ulps * unit, error, equal_nan=True)

    return is_right


def same_on_the_baseline(call: Callable[[Tensor], Any]) -> Check:
    """The tests compare the CPU's baseline level with the oracle."""

    def is_right(x: Tensor, result: Any) -> bool:
        simd = sb.get_simd()
        sb.set_simd("baseline")
        expected = call(x.cpu())
        sb.set_simd(simd)
        pairs = zip(tensors(expected), tensors(result), strict=True)
        return all(
            torch.equal(theirs.flatten().view(torch.uint8), ours.cpu().flatten().view(torch.uint8))
            for theirs, ours in pairs
        )

    return is_right
