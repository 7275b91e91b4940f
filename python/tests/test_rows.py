"""The row functions: their error against MPFR, and their bits in any batch and framework."""

import ml_dtypes
import numpy as np
import pytest
import samebits as sb
from oracle import WIDE_FLOATS, assert_same_bits, sample

gmpy2 = pytest.importorskip("gmpy2")

FUNCTIONS = ["softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"]


def call(function, x, weight=None, bias=None, eps=1e-5, **keywords):
    if function == "rms_norm":
        return sb.rms_norm(x, weight, eps=eps, **keywords)
    if function == "layer_norm":
        return sb.layer_norm(x, weight, bias, eps=eps, **keywords)
    return getattr(sb, function)(x, **keywords)


def real_results(function, row, weight, bias, eps):
    """Each result, and the number whose ulp its error is measured in."""
    if function.endswith("norm"):
        mean = gmpy2.fsum(row) / len(row) if function == "layer_norm" else 0
        distances = [x - mean for x in row]
        root = gmpy2.rec_sqrt(gmpy2.fsum(d * d for d in distances) / len(row) + eps)
        terms = [d * root * w for d, w in zip(distances, weight, strict=True)]
        bias = bias if function == "layer_norm" else [0] * len(row)
        return [(t + b, max(abs(t), abs(b))) for t, b in zip(terms, bias, strict=True)]
    top = max(row)
    with gmpy2.context(precision=128):
        others = [gmpy2.exp(x - top) for x in row]
        terms, others[row.index(top)] = others.copy(), 0
        rest = gmpy2.fsum(others)
        logarithm = gmpy2.log1p(rest)
        if function == "logsumexp":
            return [(top + logarithm, max(abs(top), logarithm))]
        if function == "softmax":
            return [(result := term / (1 + rest), result) for term in terms]
        return [(result := x - top - logarithm, result) for x in row]


def worst_error(function, x, eps=1e-5, affine=True, dtype=None):
    """In ulps."""
    weight, bias = sample("float32", (2, x.shape[-1])) * 8 if affine else (None, None)
    results = call(function, x, weight, bias, eps, dtype=dtype)
    info, worst = ml_dtypes.finfo(results.dtype), 0
    vectors = (weight, bias) if affine else (np.ones(x.shape[-1]), np.zeros(x.shape[-1]))
    with gmpy2.context(precision=2400 if x.shape[-1] < 100 else 200):
        weight, bias = ([*map(gmpy2.mpfr, vector.tolist())] for vector in vectors)
        for row, actual in zip(x, results.astype("float64").reshape(len(x), -1), strict=True):
            row = [*map(gmpy2.mpfr, row.astype("float64").tolist())]
            expected = real_results(function, row, weight, bias, eps)
            for result, (real, size) in zip(actual.tolist(), expected, strict=True):
                if gmpy2.is_nan(real) or np.isinf(result):
                    assert np.isnan(result) if gmpy2.is_nan(real) else real / result >= 0
                    assert not abs(real) <= float(info.max)
                    continue
                binade = max(gmpy2.get_exp(size) - 1 if size else info.minexp, info.minexp)
                error = abs(result - real) / gmpy2.exp2(binade - info.nmant)
                assert not gmpy2.is_nan(error)
                worst = max(worst, error)
    return float(worst)


def rows(dtype, length, count=1, seed=0):
    """`count` rows of each of several kinds."""
    random, info = np.random.default_rng(seed), ml_dtypes.finfo(dtype)
    normal = random.standard_normal((count, length))
    wide = 2.0 ** random.uniform(info.minexp - info.nmant, info.maxexp - 1, normal.shape)
    depth = 0.7 * (info.nmant - info.minexp)
    cancelling = np.concatenate([wide[:, ::2], -wide[:, ::2]], axis=1)[:, :length]
    cancelling[:, 0] = wide[:, -1]
    kinds = [
        normal,
        normal * 10,
        normal * random.uniform(0, depth, (count, 1)),
        normal + random.uniform(-3000, 3000, (count, 1)),
        normal - depth * random.random((count, 1)) * (np.arange(length) > 0),
        1 + float(info.eps) * np.round(normal),
        np.sign(normal) * wide,
        cancelling,
        random.uniform(-1, 1, normal.shape) * float(info.max),
        normal * float(info.smallest_normal),
    ]
    return np.concatenate(kinds).astype(dtype)


def bound(dtype):
    return 4 if dtype in ("float32", "float64") else 1


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_error_of_short_rows(function, dtype):
    for length, eps, affine in [(1, 1e-5, 1), (2, 0, 1), (3, 0, 0), (17, 1e-5, 1), (64, 0, 0)]:
        x = rows(dtype, length, 1 + 30 // length)
        assert worst_error(function, x, eps, affine) <= bound(dtype), length


@pytest.mark.parametrize(
    ("dtype", "length"), [("float32", 262_144), ("float64", 50_257), ("bfloat16", 4096)]
)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_error_of_long_rows(function, dtype, length):
    x = np.random.default_rng(1).standard_normal((1, length)) * 4
    assert worst_error(function, x.astype(dtype)) <= bound(dtype)


@pytest.mark.parametrize("function", ["softmax", "logsumexp", "rms_norm"])
def test_many_equal_terms_that_are_each_near_the_sums_unit(function):
    x = np.full((1, 1 << 16), 2.0**-21.01 if function == "rms_norm" else -30.5, "float32")
    x[0, 0] = 1 if function == "rms_norm" else -0.34
    assert worst_error(function, x, eps=0) <= 4


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_error_in_other_types_and_for_any_eps(function):
    x = rows("bfloat16", 9)
    for dtype, eps in [("float32", 1e-50), ("float64", 5e-324), ("float32", 1e300), ("float16", 2)]:
        assert worst_error(function, x, eps, dtype=dtype) <= bound(dtype), (dtype, eps)


def test_masks():
    x = rows("float32", 9)
    masked = np.insert(x, [0, 4, 4], -np.inf, axis=1)
    assert_same_bits(sb.softmax(masked), np.insert(sb.softmax(x), [0, 4, 4], 0, axis=1))
    assert_same_bits(sb.log_softmax(masked), np.insert(sb.log_softmax(x), [0, 4, 4], -np.inf, 1))
    assert_same_bits(sb.logsumexp(masked), sb.logsumexp(x))


def test_rows_that_are_not_finite():
    x = np.float32([[1, np.nan], [1, np.inf], [-np.inf, -np.inf], [np.inf, np.nan]])
    nan = np.uint32(0x7FFFFFFF).view("float32")
    assert_same_bits(sb.logsumexp(x), np.float32([nan, np.inf, -np.inf, nan]))
    for function in set(FUNCTIONS) - {"logsumexp"}:
        assert_same_bits(call(function, x), np.full(x.shape, nan))
    assert sb.logsumexp(np.zeros((2, 0)), keepdims=True).tolist() == [[-np.inf]] * 2


def test_a_constant_row_has_no_deviations():
    x = np.float32([[3e38] * 7, [0.1] * 7, [1e-45] * 7])
    assert sb.layer_norm(x, bias=np.arange(7.0, dtype="f"), eps=1e-30).tolist() == [[*range(7)]] * 3


@pytest.mark.parametrize("length", [1, 5, 128, 1000, 4096, 16388, 50_257, 262_144])
def test_a_row_has_its_bits_in_any_batch_order_and_framework(home, length):
    random = np.random.default_rng(length)
    for dtype in ["float32", "bfloat16", "float64"]:
        x, order = rows(dtype, length)[: 10 if length < 5000 else 2], random.permutation(length)
        for function in FUNCTIONS:
            expected = call(function, x)
            assert_same_bits(home.get(call(function, home.put(x))), expected)
            alone = home.get(call(function, home.put(x[1:2, order].copy())))
            assert_same_bits(alone, expected[1:2, order] if expected.ndim == 2 else expected[1:2])


@pytest.mark.gpu
@pytest.mark.parametrize("length", [8, 197, 768, 4096, 5120, 16384, 32000])
def test_a_large_batch_has_the_cpus_bits(length):
    torch = pytest.importorskip("torch")
    for dtype in [torch.float32, torch.bfloat16, torch.float16]:
        x = (torch.randn((1 << 23) // length, length) * 3).to(dtype)
        for function in FUNCTIONS:
            on_gpu = call(function, x.cuda(), x[0].cuda(), x[1].cuda()).cpu()
            on_cpu = call(function, x, x[0], x[1])
            assert torch.equal(on_gpu.view(torch.int16), on_cpu.view(torch.int16)), function


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements():
    torch = pytest.importorskip("torch")
    x = torch.zeros((1 << 20) + 3, 4096, dtype=torch.bfloat16, device="cuda")
    x[-1].normal_()
    assert torch.equal(sb.softmax(x)[-2:], sb.softmax(x[-2:]))
    total = x.numel() - 4096 + x[-1].double().exp().sum().item()
    assert sb.logsumexp(x.view(-1), dtype="float64").item() == pytest.approx(np.log(total), 1e-15)


def test_the_options_of_rms_norm(home):
    x, residual, (weight, *_) = sample("bfloat16", (3, 4, 40))
    result, total = sb.rms_norm(*map(home.put, (x, weight)), eps=1e-6, residual=home.put(residual))
    assert_same_bits(home.get(total), x + residual)
    assert_same_bits(home.get(result), sb.rms_norm(x + residual, weight, eps=1e-6))
    rounded = sb.rms_norm(home.put(x), home.put(weight), eps=1e-6, round_before_weight=True)
    assert_same_bits(home.get(rounded), sb.rms_norm(x, eps=1e-6) * weight)


def test_axes_types_and_out():
    x = sample("float32", (3, 4, 5))
    assert_same_bits(sb.softmax(x, 1), sb.softmax(x.swapaxes(1, 2)).swapaxes(1, 2))
    assert_same_bits(sb.logsumexp(x, 0), sb.logsumexp(x, -3, keepdims=True)[0])
    assert_same_bits(sb.softmax(x, dtype="bfloat16"), sb.cast(sb.softmax(x), "bfloat16"))
    assert sb.softmax(x.astype("float8_e4m3fn")).dtype == "float32"
    expected = sb.log_softmax(x)
    assert sb.log_softmax(x, out=x) is x
    assert_same_bits(x, expected)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda x: sb.softmax([1, 2]), TypeError, "softmax takes floats, not int64"),
        (lambda x: sb.softmax(x, dtype="int32"), TypeError, "cannot have dtype int32"),
        (lambda x: sb.softmax(x, 2), IndexError, "axis 2 is out of range"),
        (lambda x: sb.rms_norm(x[0, 0], eps=0), IndexError, "an array of 0 axes"),
        (lambda x: sb.rms_norm(x, eps=None), TypeError, "eps is None"),
        (lambda x: sb.rms_norm(x, eps=-1), ValueError, "eps cannot be"),
        (lambda x: sb.rms_norm(x, eps=0, residual=x[0]), ValueError, "residual has shape"),
        (lambda x: sb.rms_norm(x, eps=0, residual=x.astype("f")), TypeError, "residual has dtype"),
        (lambda x: sb.layer_norm(x, [1, 2, 3], eps=0), TypeError, "weight has dtype int64"),
        (lambda x: sb.logsumexp(np.broadcast_to(1.0, 1 << 37)), ValueError, "takes at most"),
    ],
)
def test_bad_arguments(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt(np.ones((2, 3)))
