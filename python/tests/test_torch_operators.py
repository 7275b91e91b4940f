"""The operators of samebits.torch, and their gradients."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
import samebits as sb
from torch_checks import FLOATS, Steps, as_list, assert_same_bits, backward, random, torch

sbt = pytest.importorskip("samebits.torch")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("error::samebits.torch.NotCoveredWarning")
M, V, C = (4, 5), (5,), (4, 1)


def ints(values, like):
    """Made on the device, which a graph allows."""
    return torch.stack([like.new_full((), value, dtype=torch.int64) for value in values])


def offsets(x):
    return ints([1, 3, 3], x)


def rows(x):
    return ints([3, 0, 3, 3], x)


def places(x):
    return ints([4, 0, 4, 1, 1, 1], x).view(2, 3)


def segments(reduce, empty):
    return lambda x: torch.stack([reduce(x[1:3], 0), torch.full_like(x[0], empty)])


def holed(x):
    return x.masked_fill(x.detach() > 3, torch.nan)


def norm_of_sum(x, w, r):
    return F.rms_norm(x + r, V, w, 0.1), x + r


# The inputs' shapes, a call on `samebits` or `samebits.torch`, and the same in PyTorch.
CASES = {
    "sum": ([M], lambda s, x: s.sum(x, initial=2), lambda x: x.sum() + 2),
    "sum-of-none": ([M], lambda s, x: s.sum(x, ()), lambda x: x * 1),
    "nansum": ([M], lambda s, x: s.nansum(holed(x), 0), lambda x: holed(x).nansum(0)),
    "mean": ([M], lambda s, x: s.mean(x, -1, keepdims=True), lambda x: x.mean(-1, True)),
    "nanmean": ([M], lambda s, x: s.nanmean(holed(x), (0, 1)), lambda x: holed(x).nanmean()),
    "sum_of_squares": ([M], lambda s, x: s.sum_of_squares(x, 1), lambda x: (x * x).sum(1)),
    "norm": ([M], lambda s, x: s.norm(x, 0), lambda x: x.norm(dim=0)),
    "var": ([M], lambda s, x: s.var(x, 1, correction=1), lambda x: x.var(1)),
    "std": ([M], lambda s, x: s.std(x), lambda x: x.std(correction=0)),
    "vecdot": ([M, V], lambda s, a, b: s.vecdot(a, b), lambda a, b: a @ b),
    "min": ([M], lambda s, x: s.min(x, 1), lambda x: x.amin(1)),
    "max": ([M], lambda s, x: s.max(x, 0, initial=2.5), lambda x: x.amax(0).clamp(min=2.5)),
    "nanmin": ([M], lambda s, x: s.nanmin(holed(x)), lambda x: x.min()),
    "nanmax": ([M], lambda s, x: s.nanmax(holed(x) * -1), lambda x: -x.min()),
    "argmin": ([M], lambda s, x: s.argmin(x), lambda x: x.argmin()),
    "argmax": ([M], lambda s, x: s.argmax(x, 1), lambda x: x.argmax(1)),
    "cumsum": ([M], lambda s, x: s.cumsum(x, 1, True), lambda x: F.pad(x.cumsum(1), (1, -1))),
    "segment_sum": ([M], lambda s, x: s.segment_sum(x, offsets(x)), segments(torch.sum, 0)),
    "segment_min": ([M], lambda s, x: s.segment_min(x, offsets(x)), segments(torch.amin, np.inf)),
    "segment_max": ([M], lambda s, x: s.segment_max(x, offsets(x)), segments(torch.amax, -np.inf)),
    "index_add": (
        [M, M],
        lambda s, x, y: s.index_add(x, rows(x), y),
        lambda x, y: x.index_add(0, rows(x), y),
    ),
    "scatter_add": (
        [M, M],
        lambda s, x, y: s.scatter_add(x, places(x), y, axis=1),
        lambda x, y: x.scatter_add(1, places(x), F.pad(y, (0, -2, 0, -2))),
    ),
    "sort": ([M], lambda s, x: s.sort(x, 0, True), lambda x: x.sort(0, True)[0]),
    "argsort": ([M], lambda s, x: s.argsort(x), lambda x: x.argsort(stable=True)),
    "sort_by_key": (
        [M, M],
        lambda s, k, v: s.sort_by_key(k, v),
        lambda k, v: (k.sort()[0], v.gather(1, k.argsort(stable=True))),
    ),
    "topk": ([M], lambda s, x: s.topk(x, 2), lambda x: x.topk(2)),
    "minimum": ([M, V], lambda s, a, b: s.minimum(a, b), torch.minimum),
    "maximum": ([M], lambda s, x: s.maximum(0.5, x), lambda x: x.clamp(min=0.5)),
    "fmin": ([M, C], lambda s, a, b: s.fmin(holed(a), b), lambda a, b: holed(a).fmin(b)),
    "fmax": ([C, V], lambda s, a, b: s.fmax(a, b), torch.fmax),
    "clamp": ([M, V, C], lambda s, *t: s.clamp(*t), lambda x, a, b: x.maximum(a).minimum(b)),
    "clip": ([M], lambda s, x: s.clip(x, max=1), lambda x: x.clamp(max=1)),
    "fclamp": ([M, V], lambda s, x, b: s.fclamp(x, -2, b), lambda x, b: x.fmin(b).clamp(min=-2)),
    "relu": ([M], lambda s, x: s.relu(x), torch.relu),
    "relu6": ([M], lambda s, x: s.relu6(x), F.relu6),
    "hardtanh": ([M], lambda s, x: s.hardtanh(x), F.hardtanh),
    "is_negative_zero": ([M], lambda s, x: s.is_negative_zero(x), lambda x: x == 0),
    "has_negative_zero": ([M], lambda s, x: s.has_negative_zero(x), lambda x: (x == 0).any()),
    "remove_negative_zero": ([M], lambda s, x: s.remove_negative_zero(x), lambda x: x + 0),
    "cast": ([M], lambda s, x: s.cast(x, "float64"), lambda x: x * 1),
    "softmax": ([M], lambda s, x: s.softmax(x, 0), lambda x: x.softmax(0)),
    "log_softmax": ([M], lambda s, x: s.log_softmax(x), lambda x: x.log_softmax(-1)),
    "logsumexp": ([M], lambda s, x: s.logsumexp(x), lambda x: x.logsumexp(-1)),
    "rms_norm": (
        [M, V],
        lambda s, x, w: s.rms_norm(x, w, eps=0.1, round_before_weight=True),
        lambda x, w: F.rms_norm(x, V, w, 0.1),
    ),
    "rms_norm-residual": (
        [M, V, M],
        lambda s, x, w, r: s.rms_norm(x, w, eps=0.1, residual=r),
        norm_of_sum,
    ),
    "layer_norm": (
        [M, V, V],
        lambda s, *t: s.layer_norm(*t, eps=0.1),
        lambda x, w, b: F.layer_norm(x, V, w, b, 0.1),
    ),
    "layer_norm-vector": (
        [V],
        lambda s, x: s.layer_norm(x, eps=0),
        lambda x: F.layer_norm(x, V, eps=0),
    ),
}
each_case = pytest.mark.parametrize("name", CASES)


def inputs_of(name, dtype=torch.float64, device="cpu", special=False):
    made = [random(shape, dtype, seed, special) for seed, shape in enumerate(CASES[name][0])]
    return [tensor.to(device).requires_grad_() for tensor in made]


def run(name, inputs, module=sb):
    return backward(CASES[name][1](module, *inputs), inputs)


def test_every_function_has_a_case_and_the_plain_signature():
    functions = {name for name in sbt.__all__ if hasattr(sb, name)}
    assert functions == {name.split("-")[0] for name in CASES}
    for name in functions:
        ours, plain = (inspect.signature(getattr(m, name)).parameters.values() for m in (sbt, sb))
        expected = [(p.name, p.kind, p.default) for p in plain if p.name != "out"]
        assert [(p.name, p.kind, p.default) for p in ours] == expected


@each_case
def test_results_and_gradients(name):
    for dtype in FLOATS:
        inputs = inputs_of(name, dtype)
        with Steps() as steps:
            found = run(name, inputs)
        # The indices of these scatters never repeat.
        assert steps.doubtful <= {"aten.scatter_"}
        plain = as_list(CASES[name][1](sb, *(tensor.detach() for tensor in inputs)))
        assert_same_bits(found[: len(plain)], plain)
        wide = [tensor.detach().double().requires_grad_() for tensor in inputs]
        for ours, exact in zip(found, backward(CASES[name][2](*wide), wide), strict=True):
            scale = exact.double().nan_to_num(0, 0, 0).abs().max().clamp(min=1)
            limit = float(4 * torch.finfo(dtype).eps * scale)
            torch.testing.assert_close(ours.double(), exact.double(), rtol=0, atol=limit)


@each_case
def test_first_and_second_derivatives(name):
    def finite(*inputs):
        results = as_list(CASES[name][1](sbt, *inputs))
        return tuple(result.double().clamp(-1e9, 1e9) for result in results)

    inputs = inputs_of(name)
    assert torch.autograd.gradcheck(finite, inputs, fast_mode=True)
    if finite(*inputs)[0].requires_grad:
        assert torch.autograd.gradgradcheck(finite, inputs, fast_mode=True)


@each_case
def test_opcheck(name):
    inputs = [t.detach().t().contiguous().t().requires_grad_() for t in inputs_of(name, torch.half)]
    with Steps() as steps:
        run(name, inputs, sbt)
    # The test of compilation below does the fourth check for all operators at once.
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    assert steps.ours
    for operator, args in steps.ours:
        args = [a.nan_to_num() if isinstance(a, torch.Tensor) else a for a in args]
        assert set(torch.library.opcheck(operator, args, test_utils=checks).values()) == {"SUCCESS"}


def test_the_whole_of_opcheck_and_the_gradient_of_the_sort_operator():
    x = random(M).requires_grad_()
    report = torch.library.opcheck(torch.ops.samebits.sort.default, (x, 0, True))
    assert set(report.values()) == {"SUCCESS"}
    assert_same_bits(backward(torch.ops.samebits.sort(x, 0, True), [x]), run("sort", [x]))


def everything(inputs):
    return [as_list(CASES[name][1](sbt, *tensors)) for name, tensors in inputs.items()]


@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("cpu", {"backend": "aot_eager", "dynamic": True}),
        pytest.param("cuda", {}, marks=pytest.mark.gpu),
    ],
)
def test_one_compiled_graph_has_the_same_bits(device, options):
    inputs = {name: inputs_of(name, torch.float32, device) for name in CASES}
    flat = [tensor for tensors in inputs.values() for tensor in tensors]
    found, expected = (
        backward([result for results in function(inputs) for result in results], flat)
        for function in (torch.compile(everything, fullgraph=True, **options), everything)
    )
    assert_same_bits(found, expected)


@pytest.mark.parametrize(
    ("device", "options"),
    # Finding the CPU's instruction sets would take inductor most of a minute.
    [
        ("cpu", {"options": {"cpp.vec_isa_ok": False}}),
        pytest.param("cuda", {"mode": "reduce-overhead"}, marks=pytest.mark.gpu),
    ],
)
def test_inductor_keeps_the_bits(device, options):
    def model(x, weight):
        return sbt.mean(sbt.log_softmax(sbt.rms_norm(x.T, weight, eps=1e-6)), 0)

    compiled = torch.compile(model, fullgraph=True, **options)
    for seed in range(4):
        inputs = [
            random(s, torch.bfloat16, seed).to(device).requires_grad_() for s in [(70, 9), 70]
        ]
        assert_same_bits(backward(compiled(*inputs), inputs), backward(model(*inputs), inputs))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_autocast_changes_no_bits_and_promotes_what_it_mixes(device):
    for name in CASES:
        inputs = inputs_of(name, torch.float16, device)
        with torch.autocast(device, torch.bfloat16):
            found = run(name, inputs)
        assert_same_bits(found, run(name, inputs))
    x = random((4, 4), torch.float32).to(device).requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        assert_same_bits(sbt.maximum(x @ x, x), sb.maximum((x @ x).float(), x))
    with pytest.raises(TypeError, match="cast one of them"):
        sbt.maximum(x.bfloat16(), x)


@pytest.mark.gpu
@each_case
def test_cpu_and_cuda_agree(name):
    for dtype in FLOATS:
        for special in (False, True):
            cpu, cuda = (run(name, inputs_of(name, dtype, d, special)) for d in ("cpu", "cuda"))
            # PyTorch's own negation and casts around these calls give its NaNs.
            assert_same_bits(cuda, cpu, any_nan=name in ("nanmax", "cast"))


ALONG_ROWS = {
    **{name: getattr(sb, name) for name in ["softmax", "log_softmax", "logsumexp"]},
    **{n: lambda x, n=n: getattr(sb, n)(x, -1) for n in ["mean", "var", "std", "norm", "cumsum"]},
    **{n: lambda x, n=n: getattr(sb, n)(x, eps=1e-5) for n in ["rms_norm", "layer_norm"]},
}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ALONG_ROWS)
def test_a_rows_gradient_is_the_same_alone_on_the_cpu(name, device):
    for dtype in FLOATS:
        batch = random((7, 3001), dtype).to(device).requires_grad_()
        result = ALONG_ROWS[name](batch)
        weights = random(result.shape, dtype, 1)
        result.backward(weights.to(device))
        row = batch[5].detach().cpu().requires_grad_()
        ALONG_ROWS[name](row).backward(weights[5])
        assert_same_bits(batch.grad[5], row.grad)


@pytest.mark.gpu
def test_a_cuda_graph_replays_forward_and_backward():
    def step():
        results = [r for found in everything(inputs) for r in found if r.requires_grad]
        return torch.autograd.grad(results, flat, [r.detach() for r in results], allow_unused=True)

    inputs = {name: inputs_of(name, torch.float32, "cuda") for name in CASES}
    flat = [tensor for tensors in inputs.values() for tensor in tensors]
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph, stream=side):
        replayed = step()
    for tensor in flat:
        tensor.detach().mul_(-0.7)
    graph.replay()
    assert_same_bits(*([g for g in grads if g is not None] for grads in (replayed, step())))


def gradient(function, *values, dtype=torch.float32):
    inputs = [torch.tensor(value).to(dtype).requires_grad_() for value in values]
    result = function(*inputs)
    result.backward(torch.ones_like(result))
    return [tensor.grad.tolist() for tensor in inputs]


def test_ties_share_and_numbers_win():
    assert gradient(sb.max, [2.0, 1, 2]) == [[0.5, 0, 0.5]]
    assert gradient(sb.max, [2.0, np.nan]) == [[0, 1]]
    assert gradient(sb.maximum, [0.0, 1], [-0.0, 0]) == [[0.5, 1], [0.5, 0]]
    assert gradient(sb.relu, [-0.0, 0, 1, np.nan]) == [[0, 0, 1, 1]]
    assert gradient(lambda x: sb.clamp(x, np.float32(0.1)), [0.1, 0, 1], dtype=torch.half) == [
        [0, 0, 1]
    ]


def test_gradients_of_hard_rows():
    assert gradient(sb.norm, [0.0, 0]) == gradient(sb.std, [3.0, 3]) == [[0, 0]]
    assert gradient(sb.var, [2.0**24, 2**24 - 1]) == [[0.5, -0.5]]
    assert gradient(sb.logsumexp, [1e30, -np.inf]) == [[1, 0]]
    huge = gradient(lambda x: sb.rms_norm(x, eps=1e-5), [2.0**100, -(2.0**100)])
    assert huge == [[2.0**-100, 2.0**-100]]
    assert gradient(
        lambda b: sb.maximum(torch.zeros(1000).bfloat16(), b), 1.0, dtype=torch.bfloat16
    ) == [1000]


def test_a_softmax_to_an_eight_bit_float_has_a_gradient():
    x = torch.zeros(2, requires_grad=True)
    sb.softmax(x, dtype=torch.float8_e4m3fn).float()[0].backward()
    assert x.grad.tolist() == [0.25, -0.25]


@each_case
def test_eight_bit_floats_have_gradients(name):
    if "nan" in name or name == "fmin":
        pytest.skip("PyTorch cannot put the NaNs into these inputs")
    if name in ("rms_norm", "rms_norm-residual"):
        pytest.skip("round_before_weight and residual need 16 bits")
    inputs = inputs_of(name, torch.float8_e5m2)
    wide = [tensor.detach().float().requires_grad_() for tensor in inputs]
    for ours, exact in zip(run(name, inputs), run(name, wide), strict=True):
        limit = float(exact.float().nan_to_num(0, 0, 0).abs().max()) / 3
        torch.testing.assert_close(ours.float(), exact.float(), rtol=0, atol=limit)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)])
def test_tensors_without_axes_or_elements(shape):
    x = torch.ones(shape, requires_grad=True)
    whole = [sb.sum, sb.mean, sb.nanmean, sb.var, sb.norm, sb.relu, sb.relu6]
    for function in [*whole, *(ALONG_ROWS.values() if shape else [sb.cumsum, sb.max])]:
        assert backward(function(x), [x])[-1].shape == shape


def test_an_input_that_the_gradient_does_not_read_may_change():
    x = torch.ones(4, requires_grad=True)
    doubled = x * 2
    mean, norm = sb.mean(doubled), sb.norm(doubled)
    doubled.zero_()
    assert torch.autograd.grad(mean, x)[0].tolist() == [0.5] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        norm.backward()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sb.sum(x, out=torch.zeros(())), ValueError, "x needs a gradient"),
        (lambda x: sb.relu(x.detach(), out=x), ValueError, "out needs a gradient"),
        (lambda x: sb.quantize(x, "mxfp4"), ValueError, "x needs a gradient"),
        (lambda x: sb.Accumulator("float32").add(x), ValueError, "x needs a gradient"),
        (lambda x: sb.sum(x, 1), np.exceptions.AxisError, "axis 1"),
        (lambda x: sb.sort(x, 1), np.exceptions.AxisError, "axis 1"),
        (lambda x: sbt.sum(x, True), TypeError, "axis is True"),
        (lambda x: sb.sum(x, initial="1"), TypeError, "initial is a str"),
        (lambda x: sb.vecdot(x, np.ones(3)), TypeError, "b is a ndarray"),
        (lambda x: sb.cast(x, "float6_e2m3fn"), TypeError, "which PyTorch does not have"),
        (lambda x: sbt.cast(x, None), TypeError, "dtype is None"),
        (lambda x: sbt.maximum(1, 2), TypeError, "one of a, b must be a PyTorch tensor"),
        (lambda x: sb.clamp(x, 2, 1), ValueError, "min"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(3, requires_grad=True))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_tangent_is_never_dropped():
    with torch.autograd.forward_ad.dual_level():
        assert sbt.sum(torch.ones(3)) == 3
        with pytest.raises(ValueError, match="no forward-mode gradient"):
            sbt.sum(torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(3)))
    with pytest.raises(ValueError, match="no forward-mode gradient"):
        torch.func.jvp(sbt.sum, (torch.ones(3),), (torch.ones(3),))
    with pytest.raises(ValueError, match=r"no gradient in torch\.func"):
        torch.func.grad(sb.sum)(torch.ones(3))


def test_a_call_below_autograd():
    x = torch.ones(3, requires_grad=True)
    with torch._C._AutoDispatchBelowAutograd():
        assert sb.sum(x) == 3


def test_the_plain_functions_pickle_and_import_no_pytorch():
    assert pickle.loads(pickle.dumps(sb.sum)) is sb.sum
    program = "import sys, samebits; samebits.sum([1.0]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
