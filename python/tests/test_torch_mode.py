"""The mode of samebits.torch: unchanged PyTorch code, on samebits."""

import contextlib
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import samebits as sb
from torch_checks import FLOATS, Steps, as_list, assert_same_bits, backward, random, torch

sbt = pytest.importorskip("samebits.torch")
from samebits.torch._mode import allowed, composites, routes  # noqa: E402

F, aten = torch.nn.functional, torch.ops.aten
pytestmark = pytest.mark.filterwarnings("error::samebits.torch.NotCoveredWarning")
SHAPE = (6, 37)
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def index(like, bound, *shape):
    with torch._C._DisableTorchDispatch():
        generator = torch.Generator().manual_seed(0)
        return torch.randint(bound, shape, generator=generator).to(like.device)


def changed(method, *args):
    """A call of an in-place method on a copy."""
    return lambda x, y: getattr(x.clone(), method)(*(y if a is ... else a for a in args))


def into(function, *args, results=(None,)):
    def call(x, y):
        outs = tuple(x.new_empty(0, dtype=dtype) for dtype in results)
        given = [y.detach() if arg is ... else arg for arg in args]
        function(x.detach(), *given, out=outs if len(outs) > 1 else outs[0])
        return outs

    return call


def with_weight(module):
    def call(x, y):
        weights = {name: y[i] for i, (name, _) in enumerate(module.named_parameters())}
        return torch.func.functional_call(module, weights, x)

    return call


# Each takes two float tensors of SHAPE.
CALLS = {
    "sum": lambda x, y: (x.sum(), torch.sum(x, [0], True), y.sum([]), x.nansum(-1)),
    "sum-dtype": lambda x, y: (x.sum(dtype=torch.float64), y.sum(0, dtype=x.dtype)),
    "mean": lambda x, y: (x.mean(), y.mean(1), torch.nanmean(x, 0), x[0, 0].mean(0)),
    "var": lambda x, y: (x.var(), y.std(0, False), *torch.var_mean(x, 1), *torch.std_mean(y)),
    "norm": lambda x, y: (x.norm(), y.norm(1, 0), x.norm(torch.inf, 1), F.normalize(y)),
    "dot": lambda x, y: (x[0].dot(y[0]), x[1].vdot(y[1]), torch.linalg.vecdot(x, y[0])),
    "extremes": lambda x, y: (x.amin(0), y.amax(), x.min(), x.max(), *y.min(1), *y.max(0, True)),
    "positions": lambda x, y: (x.argmin(), y.argmax(1), *x.detach().aminmax(dim=0)),
    "cumsum": lambda x, y: (x.cumsum(0), torch.cumsum(y.T, -1), changed("cumsum_", 1)(x, y)),
    "pairs": lambda x, y: (x.maximum(y), torch.min(x, y[0]), x.fmax(y[0, 0]), x.fmin(y.float())),
    "clamp": lambda x, y: (x.clamp(-1, 2), x.clamp(2, 1), y.clamp_min(0), y.clamp_max(0.5)),
    "clamp-tensors": lambda x, y: (x.clip(y, y + 1), x.clamp_min(y), x.clamp_max(y[0])),
    "relu": lambda x, y: (x.relu(), F.relu6(y), F.hardtanh(x, -2, 3), F.threshold(y, 0.5, 2)),
    "relu_": lambda x, y: (x.clone().relu_(), torch.nn.ReLU6(True)(y * 1), F.hardtanh_(x + y)),
    "clamp_": changed("clamp_", ..., None),
    "sort": lambda x, y: (
        *x.sort(stable=True),
        y.argsort(dim=0, stable=True),
        x.sort(0)[0].detach(),
    ),
    "topk": lambda x, y: (x.topk(3)[0].detach(), *y[:, 0].topk(2, largest=False)),
    "index_add": lambda x, y: x.index_add(1, index(x, 5, 37), y, alpha=0.3),
    "index_add_": lambda x, y: x.clone().index_add_(0, index(x, 2, 6), y),
    "scatter_add": lambda x, y: x.scatter_add(1, index(x, 5, *SHAPE), y),
    "scatter": lambda x, y: x.scatter(1, index(x, 5, *SHAPE), y),
    "index_copy": lambda x, y: x.index_copy(0, index(x, 3, 6), y),
    "index_put": lambda x, y: x.index_put([index(x, 3, 6)], y),
    "index_put_": lambda x, y: x.clone().index_put_([index(x, 3, 6) - 2], y[0], accumulate=True),
    "index": lambda x, y: (x[:, index(x, 3, 9)], y.gather(1, index(y, 3, 6, 9))),
    "embedding": lambda x, y: (
        F.embedding(index(x, 6, 3, 9), x, padding_idx=1),
        F.embedding(index(x, 6, 9), y, scale_grad_by_freq=True),
    ),
    "softmax": lambda x, y: (x.softmax(0), torch.nn.Softmax(1)(y.T), x.softmax(1, torch.float32)),
    "log_softmax": lambda x, y: (F.log_softmax(x, -1), y[0, 0].log_softmax(0)),
    "safe_softmax": lambda x, y: aten._safe_softmax(F.pad(x, (0, 0, 0, 1), value=-torch.inf), -1),
    "logsumexp": lambda x, y: (x.logsumexp(1), torch.special.logsumexp(y, (0, 1), True)),
    "rms_norm": with_weight(torch.nn.RMSNorm(37)),
    "layer_norm": with_weight(torch.nn.LayerNorm(37)),
    "norms-of-planes": lambda x, y: (F.layer_norm(x, SHAPE, y, y), F.rms_norm(x, SHAPE, y, 0.5)),
    "cross_entropy": lambda x, y: (
        F.cross_entropy(x, index(x, 37, 6)),
        F.cross_entropy(y, index(x, 3, 6), x[0].detach().abs(), ignore_index=2, reduction="sum"),
        F.nll_loss(y.view(2, 3, 37), index(x, 3, 2, 37), reduction="none"),
    ),
    "numbers": lambda x, y: (x + 0.1, 0.1 - x, x - 0.3, y * 0.7, y / 3, 3 / y, x * 2, x + 1),
    "tensors": lambda x, y: (x + y, x - y[0], x * y, x / y, x / y[0, 0], x * index(x, 3000, 37)),
    "factors": lambda x, y: (x.add(y, alpha=0.3), x.sub(1.5, alpha=3), torch.rsub(x, y, alpha=2)),
    "number-tensors": lambda x, y: (x / torch.tensor(3.0), torch.tensor(0.1) * y),
    "div_": changed("div_", 7),
    "powers": lambda x, y: (x**2, y**3, x.square()),
    "casts": lambda x, y: (x.double().bfloat16().to(x.dtype), x.clone().copy_(y.double() / 3)),
    "sum-out": into(torch.sum, 1),
    "maximum-out": into(torch.maximum, ..., results=[torch.float64]),
    "var-out": into(torch.var, 1, results=[torch.float64]),
    "softmax-out": into(torch.softmax, 1),
    "logsumexp-out": into(torch.logsumexp, 1),
    "max-out": into(torch.max, 1, results=[None, torch.int64]),
}
each_call = pytest.mark.parametrize("name", CALLS)


def run(call, dtype, device="cpu", special=False, context=None):
    inputs = [random(SHAPE, dtype, seed, special).to(device).requires_grad_() for seed in (1, 2)]
    with context or sbt.mode(strict=True):
        return backward(call(*inputs), inputs)


@each_call
def test_it_agrees_with_pytorch(name):
    for dtype in FLOATS:
        with Steps() as steps:
            found = run(CALLS[name], dtype)
        # These are given equal values wherever their indices repeat.
        assert steps.doubtful <= {"aten.scatter", "aten.index_copy", "aten.index_put_"}
        expected = run(CALLS[name], dtype, context=contextlib.nullcontext())
        for ours, stock in zip(found, expected, strict=True):
            eps = max(
                torch.finfo(t.dtype).eps for t in [*found, torch.ones(1)] if t.is_floating_point()
            )
            limit = (
                8 * eps * float(stock.abs().nan_to_num(0, 0, 0).max()) * stock.is_floating_point()
            )
            torch.testing.assert_close(ours, stock, rtol=0, atol=limit, equal_nan=True)


@each_call
def test_the_bits_are_the_same_without_autograd(name):
    x, y = (random(SHAPE, torch.bfloat16, seed) for seed in (1, 2))
    expected = run(CALLS[name], torch.bfloat16)
    for context in (torch.no_grad, torch.inference_mode):
        with sbt.mode(strict=True), context():
            found = as_list(CALLS[name](x, y))
        assert_same_bits(found, expected[: len(found)])


def test_every_replacement_is_exercised():
    for call in CALLS.values():
        run(call, torch.bfloat16)
    seen = [route for route in routes._ROUTES.values() if route.replacement]
    names = {route.name.removeprefix("aten.").removesuffix("_") for route in seen}
    # PyTorch calls these only where it sees no mode, or on a GPU.
    rare = {"_index_put_impl", "log_softmax"}
    assert {name.split(".")[0] for name in routes.REPLACEMENTS} - names <= rare


@pytest.mark.gpu
@each_call
def test_cpu_and_cuda_agree(name):
    for dtype in FLOATS:
        for special in (False, True):
            cpu, cuda = (run(CALLS[name], dtype, device, special) for device in ("cpu", "cuda"))
            assert_same_bits(cuda, cpu, any_nan=True)


def each_operand(operator):
    """With a tensor, a tensor without axes, another type of tensor, and numbers."""
    return lambda x, y: [
        operator(x, other)
        for other in (y, y[0, 0], y.float(), index(x, 3000, 37), 0.1, 3, 0.5, 1e-40, 2049)
    ]


UNARY = "neg abs sign sgn floor ceil trunc round reciprocal isnan isinf isposinf isneginf"
UNARY += " logical_not any all nonzero count_nonzero"
# The allowed operators that compute, on floats.
ON_FLOATS = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()},
    **{n: each_operand(getattr(torch, n)) for n in ["add", "sub", "rsub", "mul", "div"]},
    **{n: each_operand(getattr(torch, n)) for n in ["eq", "ne", "lt", "le", "gt", "ge"]},
    **{n: getattr(torch, n) for n in ["logical_and", "logical_or", "logical_xor"]},
    **{n: lambda x, y, n=n: getattr(aten, n)(x > y) for n in ["_is_any_true", "_is_all_true"]},
    **{n: lambda x, y, n=n: getattr(torch, n)([x, y.float()]) for n in ["cat", "stack"]},
    "equal": lambda x, y: torch.tensor([x.equal(y), x.equal(x.clone())]),
    "where": lambda x, y: (x.where(y > 0, 0.1), x.where(y > 0, y.float())),
    "fill": lambda x, y: (x.clone().fill_(0.1), x.clone().fill_(y[0, 0])),
    "select_scatter": lambda x, y: x.select_scatter(y[0], 0, 1),
    "slice_scatter": lambda x, y: x.slice_scatter(y[:2], 0, 1, 3),
    "diagonal_scatter": lambda x, y: x.diagonal_scatter(y[0]),
    "masked_fill": lambda x, y: x.masked_fill(y > 0, 0.1),
    "index_fill": lambda x, y: x.index_fill(1, index(x, 9, 9), 0.1),
    "threshold": lambda x, y: F.threshold(x, 0.5, 2),
    "threshold_backward": lambda x, y: aten.threshold_backward(y, x, 0),
    "_to_copy": lambda x, y: [x.to(dtype) for dtype in [*FLOATS, torch.bool]],
    "copy": lambda x, y: [x.clone().copy_(index(x, 2**bits, 37)) for bits in (14, 40)],
    "arange": lambda x, y: torch.arange(-100, 100, 3, dtype=x.dtype, device=x.device),
}
BINARY = "bitwise_and bitwise_or bitwise_xor floor_divide remainder fmod minimum maximum fmin fmax"
BINARY += " clamp clamp_min clamp_max isin"
# The same for integers, of which `b` is positive and less than 37.
ON_INTEGERS = {
    **{name: getattr(torch, name) for name in BINARY.split()},
    **{
        name: lambda a, b, name=name: getattr(torch, name)(a)
        for name in ["bitwise_not", "relu", "sum", "nansum", "prod", "min", "max", "aminmax"]
    },
    **{
        name: lambda a, b, name=name: getattr(torch, name)(a, 1)
        for name in ["cumsum", "cumprod", "amin", "amax"]
    },
    **{
        name: lambda a, b, name=name: getattr(torch, name)(5, 7, device=a.device)
        for name in ["tril_indices", "triu_indices"]
    },
    "hardtanh": lambda a, b: F.hardtanh(a, -5, 9),
    "index_add": lambda a, b: a.index_add(1, b[0], a),
    "scatter_add": lambda a, b: a.scatter_add(1, b, a),
    "scatter": lambda a, b: a.scatter(1, b, 7),
    "scatter_reduce": lambda a, b: a.scatter_reduce(1, b, a, "amax"),
    "index_put": lambda a, b: a[0].index_put([b[0]], a[1], accumulate=True),
    "_index_put_impl": lambda a, b: aten._index_put_impl(a[0], [b[0]], a[1], True),
    "bincount": lambda a, b: b[0].bincount(),
    "searchsorted": lambda a, b: torch.searchsorted(b[0].cumsum(0), a),
    "bucketize": lambda a, b: torch.bucketize(a, b[0].cumsum(0)),
    "repeat_interleave": lambda a, b: torch.repeat_interleave(b[0]),
}


@on_each_device
@pytest.mark.parametrize("name", sorted(allowed.CONDITIONS))
def test_an_allowed_operator_is_covered_with_the_cpus_bits(name, device):
    if name in ON_FLOATS:
        call = ON_FLOATS[name]
        cases = [[random((600, 37), dtype, seed, True) for seed in (1, 2)] for dtype in FLOATS]
    else:
        call, like = ON_INTEGERS[name], torch.ones(())
        cases = [[index(like, 2000, *SHAPE) - 1000, index(like, 36, *SHAPE) + 1]]
    for a, b in cases:
        with sbt.mode(strict=True):
            found = call(a.to(device), b.to(device))
            # Strided, PyTorch's CPU kernels do without SIMD.
            expected = call(*(torch.stack([t, t], -1)[..., 0] for t in (a, b)))
        assert_same_bits(found, expected, any_nan=True)


@on_each_device
@pytest.mark.parametrize("dtype", FLOATS)
def test_signed_zeros(dtype, device):
    zeros = torch.tensor([0.0, -0.0] * 50, dtype=dtype, device=device)
    with sbt.mode(strict=True):
        plus = [zeros.maximum(-zeros), zeros.relu(), F.relu6(zeros), F.hardtanh(zeros, 0, 1)]
        minus = [zeros.minimum(-zeros), zeros.amin(), (-zeros).amin(), zeros.sort()[0][:50]]
        plus += [zeros.amax(), (-zeros).amax(), zeros.sort()[0][50:], zeros.topk(50)[0]]
        order = zeros.argsort()
    assert not any(found.signbit().any() for found in plus)
    assert all(found.signbit().all() for found in minus)
    assert order.tolist() == [*range(1, 100, 2), *range(0, 100, 2)]


@on_each_device
def test_the_results_and_gradients_are_those_of_samebits(device):
    x = random((5, 3000), torch.float32).to(device)
    cancelling = torch.tensor([2.0**60, 1, -(2.0**60)], device=device)
    bias, table = (torch.zeros(s, device=device, requires_grad=True) for s in [1, (1, 1)])
    with sbt.mode(strict=True):
        found = [x.sum(0), x.mean(), x.var(1), x.cumsum(1), x.softmax(1), x.log_softmax(0)]
        found += [x.logsumexp(1), F.rms_norm(x, [3000], eps=0.1), F.layer_norm(x, [3000])]
        (cancelling + bias).backward(cancelling)
        F.embedding(index(x, 1, 3), table).backward(cancelling[:, None])
    expected = [sb.sum(x, 0), sb.mean(x), sb.var(x, 1, correction=1), sb.cumsum(x, 1)]
    expected += [sb.softmax(x), sb.log_softmax(x, 0), sb.logsumexp(x), sb.rms_norm(x, eps=0.1)]
    assert_same_bits(found, [*expected, sb.layer_norm(x, eps=1e-5)])
    assert bias.grad.item() == table.grad.item() == 1


BAD_CALLS = [
    lambda x: x.sum(2),
    lambda x: x.sum((0, 0)),
    lambda x: x.long().mean(),
    lambda x: x.long().var(),
    lambda x: x.long().softmax(0),
    lambda x: x.to(torch.float8_e5m2).sum(),
    lambda x: x[:0].amax(0),
    lambda x: x.bool().argmax(),
    lambda x: x.bool().relu(),
    lambda x: x.clamp(),
    lambda x: x.clamp(max=1e300),
    lambda x: x.long().clamp_(0.5),
    lambda x: x.long().div_(2),
    lambda x: x[0].clamp_(x),
    lambda x: x[:1].expand(2, 3).relu_(),
    lambda x: x.maximum(x.T),
    lambda x: x.half() - True,
    lambda x: x.topk(4),
    lambda x: x.sort(2),
    lambda x: x[0].dot(x[0].double()),
    lambda x: x.index_add(0, torch.tensor([0, 2]), x),
    lambda x: x.scatter_add(0, torch.tensor([[-1]]), x),
    lambda x: x.index_put_([torch.tensor([0, 2])], x),
    lambda x: F.cross_entropy(x, torch.tensor([0, 3])),
    lambda x: F.layer_norm(x, [2]),
    lambda x: F.layer_norm(x, [3], x[0].double()),
    lambda x: F.rms_norm(x, [3], x),
    lambda x: torch.sum(x, 0, dtype=torch.half, out=torch.empty(3)),
    lambda x: torch.amax(x, 0, out=torch.empty(3).long()),
]


@pytest.mark.parametrize("call", BAD_CALLS)
def test_errors_are_pytorchs_own(call):
    with pytest.raises((RuntimeError, IndexError)) as stock:
        call(torch.ones(2, 3))
    message = re.escape(str(stock.value).splitlines()[0])
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(stock.type, match=message),
        sbt.mode(),
    ):
        call(torch.ones(2, 3))


def test_warnings_are_pytorchs_own():
    with sbt.mode(), pytest.warns(UserWarning, match="degrees of freedom"):
        assert torch.ones(1).var().isnan()
    with sbt.mode(), pytest.warns(UserWarning, match="An output with one or more elements"):
        assert torch.sum(torch.ones(2, 3), 0, out=torch.ones(1)).tolist() == [2, 2, 2]


def under_autocast(call):
    return lambda x: torch.autocast("cpu")(call)(x)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("aten.mm", lambda x: x @ x),
        ("aten.exp", torch.exp),
        ("aten.sqrt", torch.sqrt),
        ("aten.pow", lambda x: x**0.3),
        ("aten.addcmul", lambda x: x.addcmul(x, x)),
        ("aten.rand_like", torch.rand_like),
        ("aten.signbit", torch.signbit),
        ("aten._to_copy", lambda x: x.long()),
        ("aten.arange", lambda x: torch.arange(0, 1, 0.1)),
        ("aten.sum", lambda x: torch.ones(2, dtype=torch.complex64).sum()),
        ("aten.native_layer_norm", lambda x: F.layer_norm(x, [2], eps=-0.1)),
        ("samebits.sum", lambda x: sbt.sum(x, determinism="run_to_run")),
        ("autocast", under_autocast(torch.sum)),
        ("aten.equal", lambda x: x.equal(x)),
        ("aten.bincount", lambda x: torch.bincount(*[torch.ones(2, dtype=torch.int64)] * 2)),
        ("autocast", under_autocast(lambda x: F.layer_norm(x, [2]))),
    ],
)
def test_what_is_not_covered_is_listed(name, call):
    for context in (contextlib.nullcontext, torch.inference_mode):
        with pytest.warns(sbt.NotCoveredWarning, match=name), sbt.mode() as mode, context():
            call(torch.ones(2, 2))
        assert mode.uncovered == {name: 1}
        with pytest.raises(sbt.NotCoveredError, match=name), sbt.mode(strict=True), context():
            call(torch.ones(2, 2))


@on_each_device
def test_the_backward_pass_is_listed(device):
    x = torch.ones(3, device=device, requires_grad=True)
    total = x.tanh().sum()
    with pytest.raises(RuntimeError, match=r"not cover aten\.tanh_backward"), sbt.mode(strict=True):
        total.backward()


def test_flushing_subnormals_is_listed():
    x = torch.tensor(1e-20)
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush")
    try:
        with pytest.raises(sbt.NotCoveredError, match="flush_denormal"), sbt.mode(strict=True):
            x * x
    finally:
        torch.set_flush_denormal(False)


@on_each_device
def test_a_mean_loss_has_a_gradient_for_more_targets_than_float16_counts(device):
    scores = torch.zeros(1 << 17, 2, dtype=torch.float16, device=device, requires_grad=True)
    with sbt.mode(strict=True):
        (F.cross_entropy(scores, index(scores, 1, len(scores))) * 1024).backward()
    assert scores.grad[0].tolist() == [-(2**-8), 2**-8]


def test_the_lists_name_real_operators():
    names = {*allowed.MOVES, *allowed.CONDITIONS, *routes.REPLACEMENTS, *composites.REPLACEMENTS}
    for name, _, overload in (entry.partition(".") for entry in names):
        assert overload in ["", *getattr(aten, name).overloads()]


def test_other_threads_and_later_code_are_left_alone():
    def calls():
        return type(F.layer_norm(x, [3]).grad_fn).__name__, x.sum().item()

    x = torch.tensor([2.0**60, 1, -(2.0**60)], requires_grad=True)
    stock = calls()
    with sbt.mode(), ThreadPoolExecutor() as pool:
        assert pool.submit(calls).result() == stock
        assert calls() == ("samebits_layer_norm_Backward", 1)
    assert calls() == stock == ("NativeLayerNormBackward0", 0)


def block(x, y):
    return F.layer_norm(x, [37], y[0]).softmax(0) * F.rms_norm(y, [37]).logsumexp(1, True)


@on_each_device
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_recompute_in_the_mode(reentrant, device):
    inputs = [random(SHAPE, torch.float32, seed).to(device).requires_grad_() for seed in (1, 2)]
    with sbt.mode(strict=True):
        expected = torch.autograd.grad(block(*inputs).sum(), inputs)
        torch.utils.checkpoint.checkpoint(block, *inputs, use_reentrant=reentrant).sum().backward()
    assert_same_bits([tensor.grad for tensor in inputs], expected)


@pytest.mark.filterwarnings("ignore:.*(torch.jit|performance drop)")
def test_higher_derivatives_tangents_and_transforms():
    x, y = (random(SHAPE, seed=seed) for seed in (1, 2))

    def derivatives():
        def loss(x):
            return block(x, y * x).var()

        twice = torch.autograd.functional.hvp(loss, x, y)[1]
        tangent = torch.func.jvp(loss, (x,), (y,))[1]
        return twice, tangent, torch.vmap(torch.func.grad(loss))(torch.stack([x, y]))

    with pytest.warns(sbt.NotCoveredWarning, match="native_layer_norm"), sbt.mode():
        found = derivatives()
    torch.testing.assert_close(found, derivatives())


def test_the_parts_of_an_operator_keep_lazy_values_versions_and_autocast():
    def observe():
        x = random((4, 4), torch.float32)
        with torch.inference_mode():
            x.multiply_(2)
            x.reshape(-1).zero_()
            spectrum = torch.fft.hfftn(random((3, 4)))
            with torch.autocast("cpu"):
                return spectrum, x._version, torch.einsum("ij,jk", x, x), F.linear(x, x)

    with pytest.warns(sbt.NotCoveredWarning, match="aten.bmm, aten.mm, autocast"), sbt.mode():
        found = observe()
    torch.testing.assert_close(found, observe())


def test_a_compiled_function_does_not_escape():
    def opaque(graph, inputs):
        return torch.utils._python_dispatch._disable_current_modes()(graph.forward)

    compiled = torch.compile(lambda x: x.sum() + 1, backend=opaque)
    x = torch.tensor([2.0**60, 1, -(2.0**60)])
    assert compiled(x) == 1
    with sbt.mode(strict=True):
        assert compiled(x) == 2


def trained(device, foreach, context):
    weights = [random(SHAPE, torch.float32, seed).to(device).requires_grad_() for seed in (1, 2)]
    optimizer = torch.optim.SGD(weights, 0.1, momentum=0.9, weight_decay=0.01, foreach=foreach)
    with context:
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(block(*weights), index(weights[0], 37, 6)).backward()
            torch.nn.utils.clip_grad_norm_(weights, 0.1, foreach=foreach)
            optimizer.step()
    return weights


@on_each_device
def test_training_gives_the_cpus_weights(device):
    found = trained(device, True, sbt.mode(strict=True))
    assert_same_bits(found, trained("cpu", False, sbt.mode(strict=True)))
    torch.testing.assert_close(found, trained(device, True, contextlib.nullcontext()))


def test_a_wrapper_subclass_is_covered_within():
    from torch.testing._internal.two_tensor import TwoTensor

    x = torch.tensor([2.0**60, 1, -(2.0**60)])
    pair = TwoTensor(x, -x)
    with sbt.mode(strict=True):
        total = pair.sum()
    assert (total.a, total.b) == (1, -1)


@pytest.mark.gpu
def test_a_bad_index_leaves_the_gpu_usable():
    x = torch.ones(3, device="cuda")
    with pytest.raises(IndexError), sbt.mode():
        x.index_add(0, torch.tensor([0, 1, 3], device="cuda"), x)
    assert x.sum() == 3


@pytest.mark.gpu
def test_the_mode_in_a_cuda_graph():
    def step():
        with sbt.mode(strict=True):
            return torch.autograd.grad(F.cross_entropy(block(x, y) / 3, target), [x, y])

    x, y = (random(SHAPE, torch.float32, seed).cuda().requires_grad_() for seed in (1, 2))
    target, graph, side = index(x, 37, 6), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph, stream=side):
        replayed = step()
    x.detach().mul_(0.7)
    graph.replay()
    assert_same_bits(replayed, step())
