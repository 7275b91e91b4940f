"""Reductions in exact fractions."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

WIDE_FLOATS = ["float64", "float32", "float16", "bfloat16"]
NARROW_FLOATS = [
    *(f"float8_{name}" for name in ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e4m3b11fnuz"]),
    *(f"float8_{name}" for name in ["e4m3", "e3m4", "e8m0fnu", "e5m3fnu"]),
    *["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"],
]
INTEGERS = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]
DTYPES = WIDE_FLOATS + NARROW_FLOATS + INTEGERS + ["bool"]


def sample(dtype, shape, seed=0):
    """Finite values of mixed sizes."""
    random = np.random.default_rng(seed)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    if dtype == "bool":
        return np.array(random.random(shape) < 0.5)
    values = random.standard_normal(shape) * 2.0 ** random.integers(-8, 2, shape)
    return np.array(abs(values) if dtype.endswith("fnu") else values).astype(dtype)


def skip_if_unknown(dtype):
    if dtype in NARROW_FLOATS and not hasattr(ml_dtypes, dtype):
        pytest.skip("needs a later ml_dtypes")


def exact(x):
    values = x.astype("float64") if "float" in x.dtype.name else x
    return [Fraction(value) for value in values.ravel().tolist()]


def nearest(value, dtype):
    """Rounds a fraction that is within the range of `dtype`."""
    info = ml_dtypes.finfo(dtype)
    unit = Fraction(2) ** (info.minexp - info.nmant)
    while abs(value) >= unit * 2 ** (info.nmant + 1):
        unit *= 2
    return np.array(float(round(value / unit) * unit)).astype(dtype)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    unsigned = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned), expected.view(unsigned))
