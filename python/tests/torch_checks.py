"""What the tests of samebits.torch share."""

import pytest

torch = pytest.importorskip("torch")

from samebits.torch._mode.operands import tensors_in  # noqa: E402
from samebits.torch._mode.routes import route_of  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

FLOATS = [torch.float64, torch.float32, torch.bfloat16, torch.float16]
SPECIAL = [0.0, -0.0, 0.1, 1, -1, 6, 0.5, 2.5, 1e-40, 1e-7, 3e38, torch.inf, -torch.inf, torch.nan]


def random(shape, dtype=torch.float64, seed=0, special=False):
    """Normal values. With `special`, a third are ties, zeros, subnormals and the like."""
    generator = torch.Generator().manual_seed(seed)
    with torch._C._DisableTorchDispatch():
        values = torch.randn(shape, generator=generator, dtype=torch.float64) * 3
    if special:
        choice = torch.randint(3 * len(SPECIAL), shape, generator=generator)
        others = torch.tensor(SPECIAL * 3, dtype=torch.float64)[choice]
        values = torch.where(choice < len(SPECIAL), others, values)
    with torch._C._DisableTorchDispatch():
        return values.to(dtype)


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def backward(results, inputs):
    """The results, and then the inputs' gradients for fixed weights of those results."""
    results = as_list(results)
    with torch._C._DisableTorchDispatch():
        pairs = [
            (result, random(result.shape, torch.bfloat16, 9).to(result.device, result.dtype))
            for result in results
            if result.requires_grad
        ]
    if not pairs:
        return results
    outputs, weights = zip(*pairs, strict=True)
    found = torch.autograd.grad(outputs, inputs, weights, allow_unused=True)
    return [*(result.detach() for result in results), *(g for g in found if g is not None)]


def assert_same_bits(found, expected, any_nan=False):
    for one, other in zip(as_list(found), as_list(expected), strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        pair = [tensor.detach().cpu().clone().reshape(-1) for tensor in (one, other)]
        if any_nan and one.is_floating_point():
            pair = [tensor.masked_fill(tensor.isnan(), torch.nan) for tensor in pair]
        codes = [tensor.view(getattr(torch, f"int{8 * one.itemsize}")) for tensor in pair]
        differ = codes[0] != codes[1]
        assert not differ.any(), f"{pair[0][differ][:5]} is not {pair[1][differ][:5]}"


class Steps(TorchDispatchMode):
    """Records calls of our operators, and each step that PyTorch may round by device.

    It looks inside our operators, and from outside a mode it sees that mode's steps.
    """

    def __init__(self):
        super().__init__()
        self.ours, self.doubtful = [], set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        route, kwargs = route_of(func), kwargs or {}
        if func.namespace == "samebits":
            self.ours.append((func, args))
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args)
        if route.parts:
            with self:
                return route.parts(*args, **kwargs)
        tensors = tensors_in(args, kwargs)
        if not (route.moves or (route.keeps and route.keeps(tensors, args, kwargs))):
            self.doubtful.add(route.name)
        return func(*args, **kwargs)
