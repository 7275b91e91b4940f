"""Block quantization, in every framework."""

import pickle

import numpy as np
import pytest
import samebits as sb
from oracle import assert_same_bits, sample

MX = ["mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4"]


@pytest.mark.parametrize("name", MX)
def test_mx_against_gfloat(home, name):
    gfloat = pytest.importorskip("gfloat")
    formats = pytest.importorskip("gfloat.formats")
    form = getattr(formats, f"format_info_{name}" + "_e2m1" * (name == "mxfp4"))
    host = sample("bfloat16", (3, 64))
    blocks = host.astype("float64").reshape(-1, 32)
    expected = [gfloat.quantize_block(form, block, gfloat.compute_scale_amax) for block in blocks]
    restored = sb.dequantize(sb.quantize(home.put(host), name), "float64")
    assert_same_bits(home.get(restored), np.reshape(expected, host.shape))


def test_nvfp4_by_hand(home):
    x = home.put(np.float32([[-12, 1, 5], [np.inf, 0, 1]]))
    q = sb.quantize(x, "nvfp4", tensor_scale=0.5)
    assert (q.format, q.shape, home.get(q.tensor_scale)) == ("nvfp4", (2, 3), 0.5)
    assert_same_bits(home.get(q.scales), np.uint8([[0x48], [0x7F]]))
    assert_same_bits(home.get(q.data), np.uint8([[0x1F, 0x04], [0, 0]]))
    np.testing.assert_array_equal(home.get(sb.dequantize(q)), [[-12, 1, 4], [np.nan] * 3])
    assert_same_bits(home.get(sb.quantize(x, "nvfp4").tensor_scale), np.float32(12 / 2688))


def test_ceil_does_not_clip():
    assert sb.dequantize(sb.quantize([7.0], "mxfp4")) == 6
    assert sb.dequantize(sb.quantize([7.0], "mxfp4", scale_rounding="ceil")) == 8


def test_pytorch_views_the_parts_as_its_own_types():
    torch = pytest.importorskip("torch")
    x = torch.randn(64, 4).T
    q = sb.quantize(x, "mxfp8_e4m3")
    data, scales = q.data.view(torch.float8_e4m3fn), q.scales.view(torch.float8_e8m0fnu)
    expected = data.float() * scales.float().repeat_interleave(32, -1)
    assert torch.equal(sb.dequantize(sb.Quantized("mxfp8_e4m3", x.shape, data, scales)), expected)
    with pytest.raises(TypeError, match="data has dtype float8_e4m3fn, which is neither"):
        sb.dequantize(sb.Quantized("mxfp8_e5m2", x.shape, data, scales))

    q = sb.quantize(x, "nvfp4")
    parts = q.data.view(torch.float4_e2m1fn_x2), q.scales.view(torch.float8_e4m3fn), q.tensor_scale
    assert torch.equal(sb.dequantize(sb.Quantized("nvfp4", x.shape, *parts)), sb.dequantize(q))


def test_a_tensor_scale_can_be_used_again(home):
    x = home.put(sample("float32", 50))
    first = sb.quantize(x, "nvfp4")
    second = sb.quantize(x, "nvfp4", tensor_scale=first.tensor_scale)
    assert_same_bits(home.get(second.data), home.get(first.data))


def test_a_tensor_scale_is_rounded_once_in_any_mode():
    assert sb.quantize([1.0], "nvfp4", tensor_scale=2**60 + 2**36 + 1).tensor_scale == 2**60 + 2**37
    torch, subnormal = pytest.importorskip("torch"), np.uint32(77).view("float32")
    torch.set_flush_denormal(True)
    try:
        for given in [subnormal, np.array(subnormal)]:
            assert sb.quantize([1.0], "nvfp4", tensor_scale=given).tensor_scale.view("uint32") == 77
    finally:
        torch.set_flush_denormal(False)


def test_pickling_and_out():
    q, out = sb.quantize(sample("float32", (2, 33)), "nvfp4"), np.empty((2, 33), "float16")
    assert sb.dequantize(pickle.loads(pickle.dumps(q)), out=out) is out
    assert_same_bits(out, sb.dequantize(q, "float16"))


def test_bad_calls():
    q = sb.quantize([1.0], "mxfp4")
    for error, message, call in [
        (ValueError, 'format is "fp4", and must be one of', lambda: sb.quantize([1.0], "fp4")),
        (ValueError, 'scale_rounding is "up"', lambda: sb.quantize([1.0], "mxfp4", "up")),
        (ValueError, "tensor_scale is 0.0", lambda: sb.quantize([1.0], "nvfp4", tensor_scale=0)),
        (ValueError, "the array has no axes", lambda: sb.quantize(1.0, "mxfp4")),
        (TypeError, "quantize takes floats, not int64", lambda: sb.quantize([1], "mxfp4")),
        (ValueError, r"shape is \(-1,\)", lambda: sb.Quantized("mxfp4", [-1], q.data, q.scales)),
        (TypeError, "dequantize cannot give int8", lambda: sb.dequantize(q, "int8")),
        (
            ValueError,
            r"data has shape \(1,\), but",
            lambda: sb.dequantize(sb.Quantized("mxfp4", [2**60], q.data, q.scales)),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
