"""Casts against ml_dtypes and gfloat, except where the contract differs on purpose."""

import ml_dtypes
import numpy as np
import pytest
import samebits as sb
from conftest import codes
from oracle import NARROW_FLOATS, assert_same_bits, skip_if_unknown

gfloat = pytest.importorskip("gfloat")
SMALL_FLOATS = ["float16", "bfloat16", *NARROW_FLOATS]
pytestmark = [
    pytest.mark.parametrize("dtype", SMALL_FLOATS),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def describe(dtype):
    """The format as gfloat takes it, from what ml_dtypes says of it."""
    skip_if_unknown(dtype)
    info, values = ml_dtypes.finfo(dtype), every_code(dtype).astype("float64")
    has_infinity, signed = np.isinf(values).any(), not dtype.endswith("fnu")
    return gfloat.FormatInfo(
        dtype,
        k=info.bits,
        precision=info.nmant + 1,
        bias=int(info.nmant > 0) - info.minexp,
        is_signed=signed,
        domain=gfloat.Domain.Extended if has_infinity else gfloat.Domain.Finite,
        has_nz=signed and not dtype.endswith("fnuz"),
        num_high_nans=int(np.isnan(values[: len(values) >> signed]).sum()),
        has_subnormals=info.nmant > 0,
        is_twos_complement=False,
    )


def every_code(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits, dtype="uint16" if bits > 8 else "uint8").view(dtype)


def with_one_nan(x):
    """`x` with the contract's bits for each NaN."""
    all_ones = 2 ** (8 * x.itemsize - (not x.dtype.name.endswith("fnu"))) - 1
    nan = codes(x).dtype.type(0x80 if x.dtype.name.endswith("fnuz") else all_ones)
    return np.where(np.isnan(x), nan, codes(x)).view(x.dtype)


def boundaries(dtype, source):
    """Each value of `dtype`, each point halfway between two, and the neighbours of all those."""
    values = np.unique(abs(every_code(dtype).astype("float64")))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - (values[-2] if ml_dtypes.finfo(dtype).nmant else 0)
    points = np.concatenate([values, (values + np.append(values[1:], beyond)) / 2, [beyond]])
    if "int" in source:
        points = points[points < np.iinfo(source).max].astype(source)
        points = np.concatenate([points - 1, points, points + 1])
    else:
        points = np.append(points, [np.inf, 0, 1e-300]).astype(source)
        points = np.concatenate([np.nextafter(points, end) for end in (0, points, np.inf)])
    return np.concatenate([points, -points])


def test_every_code_decodes(dtype):
    form = describe(dtype)
    x = every_code(dtype)
    assert_same_bits(sb.cast(x, "float64"), with_one_nan(x.astype("float64")))
    assert_same_bits(sb.cast(x, "float32"), with_one_nan(x.astype("float32")))
    decoded = gfloat.decode_ndarray(form, codes(x).astype("int64"))
    assert_same_bits(sb.cast(x, "float64"), with_one_nan(decoded))


def test_every_code_casts_to_every_small_format(dtype):
    skip_if_unknown(dtype)
    x = every_code(dtype)
    x = x[~np.isnan(x)]
    for target in SMALL_FLOATS:
        if target not in NARROW_FLOATS or hasattr(ml_dtypes, target):
            assert_same_bits(sb.cast(x, target), with_one_nan(x.astype("float64").astype(target)))


@pytest.mark.parametrize("source", ["float64", "float32", "int64", "uint64"])
def test_every_boundary_against_ml_dtypes(dtype, source):
    skip_if_unknown(dtype)
    x = boundaries(dtype, source)
    assert_same_bits(sb.cast(x, dtype), with_one_nan(x.astype(dtype)))


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("source", ["float64", "float32"])
def test_every_boundary_against_gfloat(dtype, source, saturate):
    form = describe(dtype)
    x = boundaries(dtype, source)
    x = x if form.is_signed else x[~np.signbit(x)]
    if dtype == "float8_e8m0fnu":
        x = x[(x >= 2.0**-127) & (np.frexp(x)[0] != 0.75)]
    expected = gfloat.round_ndarray(form, x.astype("float64"), sat=saturate or not form.num_nans)
    assert_same_bits(sb.cast(sb.cast(x, dtype, saturate), "float64"), with_one_nan(expected))
