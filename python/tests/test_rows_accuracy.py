"""The error of the row functions, against MPFR."""

import ml_dtypes
import numpy as np
import pytest
from oracle import WIDE_FLOATS, sample
from row_cases import FUNCTIONS, call, rows

gmpy2 = pytest.importorskip("gmpy2")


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
