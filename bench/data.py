"""The inputs of the benchmarks, as PyTorch tensors."""

import functools
from collections.abc import Callable

import ml_dtypes
import numpy as np
import torch
from cases import Case
from torch import Tensor


def _cancelling(normal: Tensor) -> Tensor:
    large = normal[: len(normal) // 2 - 8] * 2.0**60
    mixed = torch.cat([large, -large, normal[2 * len(large) :]])
    return mixed[torch.randperm(len(mixed), device=mixed.device)]


# Each makes its kind from a vector of standard normal values.
DATA: dict[str, Callable[[Tensor], Tensor]] = {
    "normal": lambda x: x,
    "binades": lambda x: x * torch.exp2(torch.randint_like(x, -100, 100)),
    "cancelling": _cancelling,
    "half_zeros": torch.relu,
    "nan": lambda x: x.index_fill(0, torch.tensor(len(x) - 1, device=x.device), torch.nan),
    "sorted": lambda x: x.sort().values,
    "reversed": lambda x: x.sort(descending=True).values,
    "few_values": torch.round,
    "equal": lambda x: torch.full_like(x, 0.1),
}

LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[..., ::2],
    "sliced": lambda x: x[..., 1:],
}


# Each turns uniform values from 0 to 1 into others, which stand for slots or for offsets.
PLACES: dict[str, Callable[[Tensor], Tensor]] = {
    "even": lambda x: x,
    "hot": torch.zeros_like,
    "power_law": lambda x: x**8,
    "in_order": lambda x: x.sort().values,
}


def indices(case: Case, shape: tuple[int, ...]) -> Tensor:
    uniform = torch.rand(shape, dtype=torch.float64, device=case.device)
    return (PLACES[case.places](uniform) * case.groups).long()


def offsets(case: Case) -> Tensor:
    """The lengths are those of the slots that `indices` fills, in any order."""
    lengths = torch.bincount(indices(case, case.lengths[:1]), minlength=case.groups)
    shuffled = lengths[torch.randperm(case.groups, device=case.device)]
    return torch.cat([shuffled.new_zeros(1), shuffled.cumsum(0)])


def _cancelling_slices(case: Case, dtype: torch.dtype) -> Tensor:
    """In each slice, all but two elements are huge and cancel, so no estimate can tell its sum."""
    values = torch.randn(case.lengths, dtype=dtype, device=case.device)
    slices = values.movedim(int(case.axis), 0)
    half = len(slices) // 2 - 1
    slices[:half] *= 2.0**100
    slices[-half:] = -slices[:half]
    return values


@functools.lru_cache(maxsize=4)
def _normal(size: int, dtype: torch.dtype, device: str) -> Tensor:
    generator = torch.Generator(device).manual_seed(0)
    return torch.randn(size, dtype=dtype, device=device, generator=generator)


def make(case: Case) -> Tensor:
    torch.manual_seed(0)
    dtype = getattr(torch, case.dtype)
    exact = torch.float64 if dtype == torch.float64 else torch.float32
    if case.data == "cancelling_slices":
        return _cancelling_slices(case, exact).to(dtype)
    values = DATA[case.data](_normal(case.size, exact, case.device))
    values = values.clone() if dtype.is_floating_point else (values * 20).long()
    return LAYOUTS[case.layout](values.to(dtype).reshape(case.lengths))


def dtype_name(x: Tensor) -> str:
    return str(x.dtype).removeprefix("torch.")


def as_numpy(x: Tensor) -> np.ndarray:
    if not hasattr(ml_dtypes, dtype_name(x)):
        return x.numpy()
    codes = x.view({1: torch.uint8, 2: torch.int16}[x.itemsize])
    return codes.numpy().view(getattr(ml_dtypes, dtype_name(x)))
