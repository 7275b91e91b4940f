"""What the mode asks of an operator's arguments."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Args = Sequence[Any]
Kwargs = dict[str, Any]

HALVES = frozenset({torch.float16, torch.bfloat16})
FLOATS = HALVES | {torch.float32, torch.float64}
INTEGERS = frozenset({torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})
_PLAIN = FLOATS | INTEGERS


def tensors_in(args: Args, kwargs: Kwargs) -> list[Tensor]:
    found = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(value, Tensor):
            found.append(value)
        elif type(value) is list:
            found += [item for item in value if isinstance(item, Tensor)]
    return found


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def is_plain(tensor: Tensor) -> bool:
    """Whether both samebits and PyTorch's common kernels take `tensor`."""
    return (
        tensor.dtype in _PLAIN
        and (tensor.is_cpu or tensor.is_cuda)
        and tensor.layout is torch.strided
        and not tensor.is_nested
    )


def as_vector(tensor: Tensor) -> Tensor:
    """To PyTorch, a tensor without axes has one of length 1."""
    return tensor if tensor.ndim else tensor[None]


def require(condition: object) -> None:
    """Leaves the call to PyTorch unless `condition` holds. That raises its error, or is listed."""
    if not condition:
        raise ValueError("the call is not one that samebits covers")
