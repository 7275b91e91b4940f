"""What is particular to PyTorch tensors."""

import numpy as np
import pytest
import samebits as sb

torch = pytest.importorskip("torch")


def test_a_lazily_negated_view_is_negated():
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert negated.is_neg()
    assert sb.sum(negated) == -6
    with pytest.raises(ValueError, match="out is a lazily negated view"):
        sb.sum(torch.ones(2), out=negated[0])


def test_a_gradient_is_never_dropped_silently():
    weight = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(ValueError, match="x needs a gradient"):
        sb.sum(weight, out=torch.zeros(()))
    with torch.no_grad():
        assert sb.sum(weight, dtype=torch.float64).dtype == torch.float64
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(3))
        with pytest.raises(ValueError, match="x needs a gradient"):
            sb.sum(dual)


def test_autograd_notices_a_write_to_a_saved_tensor():
    weight, factor = torch.ones((), requires_grad=True), torch.ones(())
    product = weight * factor
    sb.sum(torch.ones(5), out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_inference_mode():
    with torch.inference_mode():
        assert sb.sum(torch.ones(5), out=torch.zeros(())) == 5


def fake():
    with torch._subclasses.FakeTensorMode():
        return torch.ones(3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3).to_sparse(),
        lambda: torch.ones(3, device="meta"),
        lambda: torch.ones(3, dtype=torch.complex64),
        lambda: torch.empty(3, dtype=torch.float4_e2m1fn_x2),
        lambda: torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8),
        lambda: torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])),
        lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        lambda: torch._efficientzerotensor(3),
        lambda: torch._efficientzerotensor(3)[1:],
        fake,
    ],
)
def test_tensors_that_are_not_plain_memory(make):
    with pytest.raises(TypeError, match=r"^x "):
        sb.sum(make())


def test_a_batched_tensor_is_refused():
    with pytest.raises(TypeError, match=r"^x "):
        torch.vmap(sb.sum)(torch.ones(2, 3))


@pytest.mark.filterwarnings("ignore")
def test_transforms_that_would_lose_the_call_are_refused():
    from torch.fx.experimental.proxy_tensor import make_fx

    def tail_sum(x):
        return sb.sum(x[1:])

    traces = [lambda f: lambda x: torch.jit.trace(f, x)] * hasattr(torch.jit, "trace")
    for transform in [torch.func.functionalize, make_fx, *traces]:
        with pytest.raises(TypeError, match=r"^x "):
            transform(tail_sum)(torch.ones(3))
    assert torch.compile(tail_sum, backend="eager")(torch.ones(3)) == 2


def test_out_must_be_of_the_inputs_kind():
    with pytest.raises(TypeError, match=r"out is a NumPy array.*, but the call is on PyTorch"):
        sb.sum(torch.ones(3), out=np.zeros((), "float32"))
