"""Every operation on more than 2^32 elements, and the same checks on few.

The elements at the start, past 2^31 and past 2^32 differ from each other and from the rest, so an
index that wraps reads or writes the wrong ones. `--large` needs 80 GB on each device.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import samebits as sb
from calls import ALONG_ROWS, Arguments, bits, parts
from conftest import HOMES, codes
from oracle import sample

BYTE = "float8_e4m3fn"
WIDTH = 1000
ROW_FUNCTIONS = ["softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"]


class Site:
    """Makes arrays of a little more than `wrap` elements in one framework."""

    def __init__(self, kind, wrap):
        self.home, self.wrap, self.length = HOMES[kind](), wrap, wrap + 1000
        self.put, self.get, self.torch = (
            self.home.put,
            self.home.get,
            getattr(self.home, "torch", None),
        )
        self.places = [5, wrap // 2 + 1, wrap + 2, wrap + 7, self.length - 1]
        rows = wrap // WIDTH
        self.windows = [slice(first, first + 8) for first in (0, rows // 2 - 2, rows - 2)]

    def full(self, shape, value, dtype):
        code = codes(np.array([value], dtype))
        if not self.torch:
            return (np.full(shape, code) if value else np.zeros(shape, code.dtype)).view(dtype)
        carrier = {1: self.torch.uint8, 2: self.torch.int16}[code.itemsize]
        filled = self.torch.full(shape, code.item(), dtype=carrier, device=self.home.device)
        return filled.view(getattr(self.torch, dtype))

    def vector(self, rest, marks=(3, 4, 6, -2, -0.0), dtype=BYTE):
        x = self.full((self.length,), rest, dtype)
        for place, mark in zip(self.places, marks, strict=True):
            x[place : place + 1] = self.put(np.array([mark], dtype))
        return x

    def matrix(self, dtype):
        """Zeros but for the windows, and those."""
        x = self.full((self.windows[-1].stop, WIDTH), 0, dtype)
        contents = [sample(dtype, (8, WIDTH), seed) for seed in range(3)]
        for window, content in zip(self.windows, contents, strict=True):
            x[window] = self.put(content)
        return x, contents

    def repeated(self, value):
        one = self.put(np.int32([value]))
        return one.expand(self.length) if self.torch else np.broadcast_to(one, self.length)

    def values(self, x):
        return self.get(x).astype("float64").tolist()

    def at(self, x, places=None):
        return [self.values(x[place : place + 1])[0] for place in places or self.places]


@pytest.fixture(
    params=[
        pytest.param(("numpy", 2**15), id="few-numpy"),
        pytest.param(("torch", 2**15), id="few-torch"),
        pytest.param(("numpy", 2**32), id="host", marks=pytest.mark.large),
        pytest.param(("torch-gpu", 2**32), id="cuda", marks=[pytest.mark.large, pytest.mark.gpu]),
    ]
)
def site(request):
    site = Site(*request.param)
    yield site
    if request.param[0] == "torch-gpu":
        site.torch.cuda.empty_cache()


def test_reductions_of_a_vector(site):
    x, n = site.vector(1), site.length
    total, squares = n - 5 + 11, n - 5 + 65
    variance = float(Fraction(squares * n - total**2, n**2))
    expected = {"sum": total, "nansum": total, "mean": total / n, "nanmean": total / n}
    expected |= {"sum_of_squares": squares, "norm": math.sqrt(squares), "var": variance}
    expected |= {"std": pytest.approx(math.sqrt(variance), rel=1e-15, abs=0)}
    assert {
        name: site.values(getattr(sb, name)(x, dtype="float64")) for name in expected
    } == expected
    expected = {"min": -2, "nanmin": -2, "max": 6, "nanmax": 6, "has_negative_zero": 1}
    expected |= {"argmin": site.wrap + 7, "argmax": site.wrap + 2}
    assert {name: site.values(getattr(sb, name)(x)) for name in expected} == expected
    assert site.values(sb.vecdot(x, x, dtype="float64")) == squares
    sums = sb.Accumulator(BYTE).add(x)
    assert site.values(sums.sum("float64")) == total
    assert sb.Accumulator.from_bytes(sums.to_bytes()).mean("float64") == total / n


def test_segments_of_a_vector(site):
    x, offsets = site.vector(1), site.put(np.int64([1, site.wrap + 3, site.length]))
    assert site.values(sb.segment_sum(x, offsets, dtype="float64")) == [site.wrap + 12, 993]
    assert site.values(sb.segment_min(x, offsets)) == [1, -2]
    assert site.values(sb.segment_max(x, offsets)) == [6, 1]


def test_prefixes_of_a_vector(site):
    x = site.vector(0)
    assert site.at(sb.cumsum(x, dtype=BYTE)) == [3, 7, 13, 11, 11]
    assert site.at(sb.cumsum(x, 0, True, True, dtype=BYTE)) == [8, 4, -2, 0, 0]


@pytest.mark.parametrize("scatter", [sb.index_add, sb.scatter_add])
def test_scatters_of_a_vector(site, scatter):
    slots = site.put(np.array([1, 2, 3], BYTE))
    assert site.values(scatter(slots, site.repeated(1), site.vector(0))) == [1, 13, 3]


def test_order_of_a_vector(site):
    x, n = site.vector(1), site.length
    assert site.values(sb.topk(x, 4)[1]) == [site.wrap + 2, site.wrap // 2 + 1, 5, 0]
    assert site.at(sb.sort(x), [0, 1, 2, n - 4, n - 3, n - 2, n - 1]) == [-2, 0, 1, 1, 3, 4, 6]


def test_blocks_of_a_vector(site):
    quantized = sb.quantize(site.vector(0, (3, 1.5, 6, -2, 0)), "nvfp4")
    assert site.values(quantized.tensor_scale) == np.float32(6 / 2688)
    assert site.at(sb.dequantize(quantized, BYTE)) == [3, 1.5, 6, -2, 0]


def test_comparing_vectors(site):
    x, y = site.vector(0), site.vector(0, (3, 4, 6, 2, -0.0))
    found = sb.diff(x, y).to_dict()["tensors"][0]["differences"]
    assert (found["count"], found["first"]["index"]) == (1, [site.wrap + 7])
    assert sb.digest(x) != sb.digest(y)


def test_as_many_results(site):
    x = site.vector(0)[:, None]
    assert site.at(sb.sum(x, 1, dtype=BYTE)) == site.at(sb.max(x, 1)) == [3, 4, 6, -2, 0]


def test_columns(site):
    x, contents = site.matrix(BYTE)
    stacked, row = np.concatenate(contents), np.r_[tuple(site.windows)]
    for reduce in [sb.sum, sb.sum_of_squares]:
        assert bits(reduce(x, 0)) == bits(reduce(stacked, 0))
    is_marked = sb.max(stacked, 0).astype("float32") > 0
    assert (site.get(sb.argmax(x, 0)) == row[sb.argmax(stacked, 0)])[is_marked].all()
    assert bits(sb.cumsum(x, 0, dtype=BYTE)[-8:]) == bits(sb.cumsum(stacked, 0, dtype=BYTE)[-8:])
    offsets = np.int64([0, site.windows[-1].start, len(x)])
    assert bits(sb.segment_sum(x, site.put(offsets))) == bits(sb.segment_sum(stacked, [0, 16, 24]))


# A scatter by elements takes over 30 bytes for each, so it has only the tests of vectors.
@pytest.mark.parametrize("name", [name for name in ALONG_ROWS if name != "scatter_add"])
def test_rows(site, name):
    x, contents = site.matrix("float16" if name in ROW_FUNCTIONS else BYTE)
    results = parts(ALONG_ROWS[name](Arguments(x, site.put)))
    actual = [bits(tuple(result[window] for result in results)) for window in site.windows]
    del x, results
    assert actual == [bits(ALONG_ROWS[name](Arguments(content))) for content in contents]


# One CPU thread does most of the work in the tests from here on.


def test_serial_indices_of_a_vector(site):
    x, n = site.vector(1), site.length
    ends = [0, 1, 2, n - 4, n - 3, n - 2, n - 1]
    assert site.at(sb.argsort(x), ends) == [site.wrap + 7, n - 1, 0, n - 2, *site.places[:3]]
    moved = sb.sort_by_key(x, site.vector(0, (1, 2, 3, 4, 5)))[1]
    assert site.at(moved, ends) == [4, 5, 0, 0, 1, 2, 3]


@pytest.mark.parametrize("scatter", [sb.index_add, sb.scatter_add])
def test_serial_slots(site, scatter):
    index, terms = np.int64([site.wrap + 2, 5, site.wrap + 2]), np.array([1, 2, 3], BYTE)
    assert site.at(scatter(site.vector(0), site.put(index), site.put(terms))) == [5, 4, 10, -2, 0]


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_serial_row_function_of_a_vector(site, name):
    marks, n = np.float64([20, 21, 22, 19, 18]), site.length
    x, function = site.vector(0, marks, "float16"), getattr(sb, name)
    log, mean, square = np.log(n - 5 + np.exp(marks).sum()), marks.sum() / n, marks @ marks / n
    expected = {
        "softmax": np.exp(marks - log),
        "log_softmax": marks - log,
        "logsumexp": log,
        "rms_norm": marks / np.sqrt(square),
        "layer_norm": (marks - mean) / np.sqrt(square - mean**2),
    }[name]
    result = function(x, eps=0) if name.endswith("norm") else function(x)
    read = site.values if name == "logsumexp" else site.at
    assert read(result) == pytest.approx(expected, rel=2**-10)


def test_serial_all_reduce(site):
    if site.torch and site.home.device == "cuda":
        pytest.skip("test_communicator_streams.py has this for a GPU")
    x = site.vector(0)
    with ThreadPoolExecutor(2) as threads:
        for total in threads.map(lambda rank: rank.all_reduce(x), sb.Communicator.group(2)):
            assert site.at(total) == [6, 8, 12, -4, 0]
