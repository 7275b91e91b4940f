"""The row functions' special values and options, and their bits in any batch and framework."""

import numpy as np
import pytest
import samebits as sb
from oracle import assert_same_bits, sample
from row_cases import FUNCTIONS, call, rows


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


def test_a_subnormal_eps_counts_on_a_thread_that_flushes():
    torch, (x, (weight, *_)) = pytest.importorskip("torch"), sample("float32", (2, 50, 40))
    expected, least = sb.rms_norm(x, weight, eps=5e-324), (5e-324, -5e-324)
    torch.set_flush_denormal(True)
    try:
        assert_same_bits(sb.rms_norm(x, weight, eps=least[0]), expected)
        with pytest.raises(ValueError, match="eps cannot be"):
            sb.rms_norm(x, eps=least[1])
    finally:
        torch.set_flush_denormal(False)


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
