"""Reductions over axes, in every framework."""

import math
from fractions import Fraction

import numpy as np
import pytest
import samebits as sb
from conftest import Jax, Torch
from oracle import (
    DTYPES,
    NARROW_FLOATS,
    WIDE_FLOATS,
    assert_same_bits,
    exact,
    nearest,
    sample,
    skip_if_unknown,
)

LEVELS = ["gpu_to_gpu", "run_to_run", "not_guaranteed"]
NAN = np.uint32(0x7FFFFFFF).view("float32")


def root(value):
    """A fraction that rounds as the square root does."""
    scaled = value * 4**300
    floor = math.isqrt(math.floor(scaled))
    return Fraction(2 * floor + (floor * floor != scaled), 2**301)


def mean(values):
    return sum(values) / len(values)


def squares(values):
    return sum(value * value for value in values)


def variance(values, correction=0):
    centre = mean(values)
    return squares(value - centre for value in values) / (len(values) - Fraction(correction))


SUMS = {"sum": sum, "nansum": sum, "sum_of_squares": squares}
MOMENTS = {
    "mean": mean,
    "nanmean": mean,
    "var": variance,
    "std": lambda values: root(variance(values)),
    "norm": lambda values: root(squares(values)),
}
EXTREMES = {"min": min, "max": max, "nanmin": min, "nanmax": max}
INDICES = {"argmin": lambda v: v.index(min(v)), "argmax": lambda v: v.index(max(v))}
ORACLES = SUMS | MOMENTS | EXTREMES | INDICES


def expect(oracle, host, axis, dtype, keepdims=False):
    """`oracle` of each slice's exact values, rounded to a float or wrapped to an integer."""
    axes = range(host.ndim) if axis is None else np.atleast_1d(axis).tolist()
    axes = sorted(index % host.ndim for index in axes)
    moved = np.moveaxis(host, axes, range(-len(axes), 0))
    shape = moved.shape[: host.ndim - len(axes)]
    values = [oracle(exact(moved[(*index, ...)])) for index in np.ndindex(shape)]
    if "float" in dtype:
        result = np.array([nearest(value, dtype) for value in values], dtype)
    else:
        result = np.array([int(value) % 2**64 for value in values], "uint64").astype(dtype)
    return np.expand_dims(result.reshape(shape), axes if keepdims else ())


def default_type(name, dtype, home):
    if name in INDICES:
        return "int64"
    if name in EXTREMES or dtype in WIDE_FLOATS:
        return dtype
    if dtype in NARROW_FLOATS:
        return "float32"
    if name in MOMENTS:
        return "float64"
    return "uint64" if dtype.startswith("u") and not isinstance(home, Torch) else "int64"


def fetch(home, result):
    if isinstance(result, sb.View):
        return home.get(result.array).view(result.dtype)
    return home.get(result)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_call_and_type(home, dtype):
    skip_if_unknown(dtype)
    host = sample(dtype, (3, 7))
    # Fractions have no -0.
    host[host.astype("float64") == 0] = 0
    x = home.put(host) if home.has(dtype) else sb.view(home.put(host.view("uint8")), dtype)
    for axis in [0, 1]:
        for name, oracle in ORACLES.items():
            expected = expect(oracle, host, axis, default_type(name, dtype, home))
            assert_same_bits(fetch(home, getattr(sb, name)(x, axis)), expected)
        expected = expect(squares, host, axis, default_type("sum", dtype, home))
        assert_same_bits(home.get(sb.vecdot(x, x, axis)), expected)


@pytest.mark.parametrize("axis", [None, -1, np.int8(1), (), (2, 0), [0, -2], (0, 1, 2)], ids=str)
def test_axis_forms_and_keepdims(home, axis):
    host = sample("float32", (2, 3, 4))
    x = home.put(host)
    for name, oracle in ORACLES.items():
        for keepdims in [False, True]:
            expected = expect(oracle, host, axis, default_type(name, "float32", home), keepdims)
            assert_same_bits(home.get(getattr(sb, name)(x, axis, keepdims=keepdims)), expected)


@pytest.mark.parametrize("name", [*ORACLES, "vecdot"])
def test_bad_axes(name):
    call, arrays = getattr(sb, name), [np.ones((2, 3))] * (1 + (name == "vecdot"))
    for axis in [2, -3, 2**70]:
        with pytest.raises(np.exceptions.AxisError, match=f"axis {axis} is out of range"):
            call(*arrays, axis)
    with pytest.raises(ValueError, match="axis 0 is named twice"):
        call(*arrays, (0, -2))
    for axis in [1.0, True, "0", (0, None)]:
        with pytest.raises(TypeError, match="must be None, an integer or a tuple of integers"):
            call(*arrays, axis)


def test_dtype_is_the_outputs(home):
    host = sample("float32", (40, 3))
    for name, oracle in (SUMS | MOMENTS).items():
        for dtype in ["float64", "float16"]:
            result = getattr(sb, name)(home.put(host), 0, dtype=dtype)
            assert_same_bits(home.get(result), expect(oracle, host, 0, dtype))
        with pytest.raises(TypeError, match=f"the {name} of float32 cannot have dtype int32"):
            getattr(sb, name)(home.put(host), 0, dtype="int32")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sum", [NAN, NAN, 0]),
        ("nansum", [4, 0, 0]),
        ("nanmean", [2, NAN, 0]),
        ("min", [NAN, NAN, -0.0]),
        ("nanmin", [1, NAN, -0.0]),
        ("nanmax", [3, NAN, 0]),
        ("var", [NAN, NAN, 0]),
        ("argmin", [1, 0, 1]),
        ("argmax", [1, 0, 0]),
    ],
)
def test_nans_and_zeros(home, name, expected):
    x = home.put(np.float32([[1, -np.nan, 3], [np.nan] * 3, [0, -0.0, -0.0]]))
    expected = np.array(expected, default_type(name, "float32", home))
    assert_same_bits(home.get(getattr(sb, name)(x, 1)), expected)


def test_empty_slices_and_no_slices(home):
    x = home.put(np.ones((0, 2), "float32"))
    assert_same_bits(home.get(sb.sum(x, 0)), np.float32([0, 0]))
    assert_same_bits(home.get(sb.mean(x, 0)), np.float32([NAN, NAN]))
    assert_same_bits(home.get(sb.max(x, 0, initial=0.1)), np.float32([0.1, 0.1]))
    for name in ORACLES:
        assert tuple(getattr(sb, name)(x, 1).shape) == (0,)
    for name in EXTREMES | INDICES:
        with pytest.raises(ValueError, match=f"x has no elements, so it has no {name}"):
            getattr(sb, name)(x, 0)


def test_initial_is_one_more_element(home):
    host = np.float32([[-0.1, 0], [3, 4]])
    x = home.put(host)
    for call in [sb.sum, sb.nansum]:
        expected = expect(lambda values: sum(values) + Fraction(0.1), host, 1, "float32")
        assert_same_bits(home.get(call(x, 1, initial=0.1)), expected)
    for name, pick in EXTREMES.items():
        expected = np.float32([pick(*row, 0.3) for row in host.tolist()])
        assert_same_bits(home.get(getattr(sb, name)(x, 1, initial=0.3)), expected)
    small = home.put(np.int8([[1, 2]]))
    assert home.get(sb.sum(small, 1, initial=2**60)).tolist() == [2**60 + 3]
    with pytest.raises(ValueError, match="initial is 300, which int8 cannot hold"):
        sb.min(small, 1, initial=300)
    with pytest.raises(TypeError, match="initial is a str, not a number"):
        sb.sum(x, initial="1")


@pytest.mark.parametrize("correction", [0, 1, 0.5, -2])
def test_correction_with_a_huge_mean(home, correction):
    host = sample("float64", (2, 50)) + 2.0**45
    for call, finish in [(sb.var, Fraction), (sb.std, root)]:
        expected = expect(lambda v, f=finish: f(variance(v, correction)), host, 1, "float64")
        assert_same_bits(home.get(call(home.put(host), 1, correction=correction)), expected)


def test_a_correction_that_leaves_no_divisor(home):
    x = home.put(np.float32([[1, 2], [3, 3]]))
    for correction in [2, 5]:
        assert_same_bits(home.get(sb.var(x, 1, correction=correction)), np.float32([np.inf, NAN]))
    with pytest.raises(ValueError, match="correction is NaN"):
        sb.std(x, correction=np.nan)


@pytest.mark.parametrize("level", LEVELS)
def test_determinism_levels_agree_where_nothing_rounds(home, level):
    def check(call, host, expected, **options):
        for axis in [None, 0, 1]:
            result = call(home.put(host), axis, determinism=level, **options)
            assert_same_bits(home.get(result), expected(host, axis, **options))

    shape = (3, 20_001)
    check(sb.sum, sample("uint8", shape), np.sum, dtype="uint8")
    check(sb.sum, -abs(sample("int64", shape) >> 20), np.sum)
    check(sb.sum, sample("int8", shape).astype("float32"), np.sum)
    for host in [sample("float32", shape), sample("int64", shape)]:
        for name in ["min", "max", "argmin", "argmax"]:
            check(getattr(sb, name), host, getattr(np, name))


def test_an_estimate_has_no_bias(home):
    def estimate(call, host):
        return home.get(call(home.put(np.float32(host)), 1, determinism="not_guaranteed"))

    for call in [sb.sum, sb.mean]:
        assert estimate(call, [[1, -1], [1e30, -1e30], [1e30, 1]])[:2].tolist() == [0, 0]
    random = np.random.default_rng(1)
    half = random.standard_normal((512, 500)) * 2.0 ** random.integers(-30, 30, (512, 500))
    errors = estimate(sb.sum, np.hstack([half, -half[:, ::-1]]))
    assert max((errors > 0).mean(), (errors < 0).mean()) < 0.7


def test_integer_products_have_the_sign_of_float_products(home):
    result = sb.vecdot(home.put(np.int8([0])), home.put(np.int8([-3])), dtype="float32")
    assert_same_bits(home.get(result), np.float32(-0.0))


def test_errors_name_what_does_not_fit():
    for initial, shown in [(2**2000, "beyond 1.79"), (2**70 + 1, "near 1.18")]:
        with pytest.raises(ValueError, match=f"initial is an integer {shown}"):
            sb.sum(np.zeros(2), initial=initial)
    with pytest.raises(TypeError, match="indices of 2147483653 elements do not fit dtype int32"):
        sb.argmin(np.broadcast_to(np.int8(1), 2**31 + 5), out=np.zeros((), "int32"))
    with pytest.raises(ValueError, match="shape is b'ab'"):
        sb.Accumulator("float32", b"ab")


def test_determinism_is_taken_and_checked_by_every_call(home):
    host = np.float32([[1, 3], [2, 2]])
    x = home.put(host)
    for name, oracle in (ORACLES | {"vecdot": squares}).items():
        call, arrays = getattr(sb, name), [x] * (1 + (name == "vecdot"))
        for level in LEVELS:
            expected = expect(oracle, host, 1, default_type(name, "float32", home))
            assert_same_bits(home.get(call(*arrays, 1, determinism=level)), expected)
        with pytest.raises(ValueError, match=f'"fast": it must be one of {", ".join(LEVELS)}'):
            call(*arrays, determinism="fast")


def test_run_to_run_repeats(home):
    x = home.put(sample("float32", (2, 100_000)))
    runs = {home.get(sb.sum(x, 1, determinism="run_to_run")).tobytes() for _ in range(5)}
    assert len(runs) == 1


@pytest.mark.parametrize("name", ORACLES)
def test_out_may_be_strided(mutable_home, name):
    host, dtype = sample("float32", (3, 5)), default_type(name, "float32", mutable_home)
    table, expected = mutable_home.put(np.full((6, 2), 7, dtype)), np.full((6, 2), 7, dtype)
    out = table[::2, 1:]
    assert getattr(sb, name)(mutable_home.put(host), 1, keepdims=True, out=out) is out
    expected[::2, 1] = expect(ORACLES[name], host, 1, dtype)
    assert_same_bits(mutable_home.get(table), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_out_may_overlap_the_input(mutable_home, axis):
    host = sample("int8", (300, 300)).astype("float32")
    x = mutable_home.put(host)
    sb.sum(x, axis, out=x[-1] if axis else x[:, -1])
    assert_same_bits(mutable_home.get(x).take(-1, 1 - axis), host.sum(axis))
    y = mutable_home.put(host)
    sb.vecdot(mutable_home.put(host), y, axis, out=y[-1])
    assert_same_bits(mutable_home.get(y)[-1], (host * host).sum(axis))


def test_errors_leave_out_alone(mutable_home):
    x = mutable_home.put(np.float32([[1, 2], [3, np.nan]]))
    out, codes = mutable_home.put(np.float32([7, 7])), mutable_home.put(np.uint8([7, 7]))
    with pytest.raises(ValueError, match=r"out has shape \(2,\), but the result has shape \(2, 1"):
        sb.sum(x, 1, keepdims=True, out=out)
    with pytest.raises(TypeError, match="the argmax of float32 cannot have dtype float32"):
        sb.argmax(x, 1, out=out)
    with pytest.raises(ValueError, match="x has no elements"):
        sb.min(x[:0], 0, out=out)
    with pytest.raises(np.exceptions.AxisError):
        sb.var(x, 2, out=out)
    for call in [sb.sum, sb.var]:
        with pytest.raises(ValueError, match="NaN, which float6_e2m3fn cannot hold"):
            call(x, 1, out=sb.view(codes, "float6_e2m3fn"))
    assert mutable_home.get(out).tolist() == mutable_home.get(codes).tolist() == [7, 7]


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_jax_without_x64(platform):
    home = Jax(platform)
    with home.jax.enable_x64(False):
        x = home.put(np.int32([[1, 9], [5, 2]]))
        assert_same_bits(home.get(sb.argmax(x, 1)), np.int32([1, 0]))
        assert_same_bits(home.get(sb.argmin(x)), np.int32(0))
        assert_same_bits(home.get(sb.sum(x, 1, dtype="int32")), np.int32([10, 7]))
        for call in [sb.sum, sb.var]:
            with pytest.raises((TypeError, ValueError), match="x64"):
                call(x, 1)


@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": (0, 2)}, {"axis": None}], ids=str)
def test_vecdot_broadcasts_and_does_not_round_products(home, options):
    a, b = sample("float32", (2, 1, 9)), sample("float32", (3, 9), seed=1)
    products = a.astype("float64") * b
    expected = expect(sum, products, options.get("axis", -1), "float64", keepdims=True)
    result = sb.vecdot(home.put(a), home.put(b), keepdims=True, dtype="float64", **options)
    assert_same_bits(home.get(result), expected)


def test_vecdot_refuses_arrays_that_do_not_match(home):
    a = home.put(np.ones((2, 3), "float32"))
    with pytest.raises(ValueError, match=r"a has shape \(2, 3\), b has shape \(3, 2\)"):
        sb.vecdot(a, a.T)
    with pytest.raises(TypeError, match="a has dtype float32 and b has dtype float16"):
        sb.vecdot(a, home.put(np.ones(3, "float16")))


@pytest.fixture(scope="module")
def rows():
    """Seven rows, one of which cancels, and their results."""
    host = sample("float32", (7, 4096))
    host[3, [5, 4000]] = [1e30, -1e30]
    types = {"sum": "float32", "mean": "float32", "std": "float32", "argmax": "int64"}
    return host, {name: expect(ORACLES[name], host, 1, dtype) for name, dtype in types.items()}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("count", [1, 255, 256, 16384])
def test_a_row_has_the_same_bits_in_any_batch(home, rows, count, order):
    (host, results), picks = rows, np.arange(count) % 7
    x = home.put(host[picks]) if order == "C" else home.put(host.T.take(picks, 1)).T
    for name, expected in results.items():
        assert_same_bits(home.get(getattr(sb, name)(x, 1)), expected[picks])


@pytest.mark.gpu
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [3, 5000])
def test_a_graph_replays_sums_that_cancel(axis, length):
    home = Torch("cuda")
    host = np.zeros((300, length), "float32")
    x, graph = home.put(host if axis else host.T), home.torch.cuda.CUDAGraph()
    with home.torch.cuda.graph(graph):
        sums = sb.sum(x, axis)
    # Other rows need the exact path in each replay, and none in the last.
    for step in [1, 7, 2, None]:
        host[:], host[:, 1] = 0, np.arange(300) + (step or 0)
        if step:
            host[::step, 0], host[::step, -1] = 1e30, -1e30
        x.copy_(home.put(host if axis else host.T))
        graph.replay()
        assert_same_bits(home.get(sums), host[:, 1])


@pytest.mark.gpu
def test_a_graph_replays_a_long_variance():
    home, repeats = Torch("cuda"), 2**14
    x, graph = home.put(np.zeros(64 * repeats, "float32")), home.torch.cuda.CUDAGraph()
    with home.torch.cuda.graph(graph):
        result = sb.var(x)
    for seed, offset in enumerate([0, 2**20, 0]):
        host = sample("float32", 64, seed) + np.float32(offset)
        x.copy_(home.put(np.tile(host, repeats)))
        graph.replay()
        assert_same_bits(home.get(result), expect(variance, host, None, "float32"))


@pytest.mark.gpu
def test_work_joins_a_side_stream_and_does_not_wait():
    torch = pytest.importorskip("torch")
    x, side = torch.zeros((64, 4096), device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())

    def results():
        return [sb.sum(x, 1), sb.max(x, 0), sb.norm(x, 1), sb.vecdot(x, x)]

    with torch.cuda.stream(side):
        results()
        x.fill_(1)
        torch.cuda._sleep(400_000_000)
        x.fill_(2)
        queued = results()
        assert not side.query()
        assert [set(result.tolist()) for result in queued] == [{8192}, {2}, {128}, {16384}]
