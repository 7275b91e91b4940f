"""A call of every operation, for the tests of what must hold for them all."""

from functools import cached_property

import numpy as np
import samebits as sb
from oracle import sample

REDUCTIONS = [
    *["sum", "nansum", "mean", "nanmean", "sum_of_squares", "norm", "var", "std"],
    *["min", "max", "nanmin", "nanmax", "argmin", "argmax"],
]
UNARY = ["relu", "relu6", "hardtanh", "is_negative_zero", "remove_negative_zero"]
SEGMENTS = ["segment_sum", "segment_min", "segment_max"]


def matrix(shape, seed=0):
    """Floats of which some rows and columns cancel so far that their sums are computed twice."""
    x = sample("float32", shape, seed)
    x[0, ::7], x[-1, ::7] = 2.0**50, -(2.0**50)
    x[1::5, 1], x[1::5, -1] = 2.0**55, -(2.0**55)
    return x


class Arguments:
    """A float matrix `x`, and arrays that fit it, which `put` moves beside it."""

    def __init__(self, x, put=np.asarray):
        self.x, self.put, self.width = x, put, x.shape[1]
        self.dtype = str(x.dtype).removeprefix("torch.")

    @cached_property
    def row(self):
        return self.put(sample(self.dtype, self.width))

    @cached_property
    def offsets(self):
        return self.put(np.int64([0, 1, self.width // 2, self.width]))

    @cached_property
    def index(self):
        return self.put(np.arange(self.width) * 7 // 3 % self.width)

    @cached_property
    def indices(self):
        return self.put(np.broadcast_to(np.arange(self.width) // 3, self.x.shape))

    @cached_property
    def transposed(self):
        return self.x.T

    def prepared(self):
        """These arguments with all arrays made, so that a call makes only its own."""
        self.arrays = [self.x, self.row, self.offsets, self.index, self.indices, self.transposed]
        return self


def accumulated(a, axis):
    shape = () if axis is None else a.x.shape[:1]
    first, second = (sb.Accumulator(a.dtype, shape).add(a.x, axis) for _ in range(2))
    return first.merge(second).sum(), first.mean()


def stored(a):
    data = sb.Accumulator(a.dtype, a.width).add(a.x, 0).to_bytes()
    return sb.Accumulator.from_bytes(data).sum()


def all_reduced(a):
    with sb.Communicator.group(1)[0] as rank:
        return rank.all_reduce(a.x), rank.all_reduce(sb.Accumulator(a.dtype).add(a.x)).sum()


def codes_of(quantized):
    return quantized.data, quantized.scales


def each(names, call, suffix=""):
    return {name + suffix: lambda a, name=name: call(getattr(sb, name), a) for name in names}


# A call's name is its operation's, perhaps with a suffix after "-".
# In these, each row of a result depends only on that row of `x`.
ALONG_ROWS = {
    **each(REDUCTIONS, lambda reduce, a: reduce(a.x, 1), "-rows"),
    **each(UNARY, lambda function, a: function(a.x)),
    **each(["minimum", "maximum", "fmin", "fmax"], lambda pick, a: pick(a.x, a.row)),
    **each(["clamp", "clip", "fclamp"], lambda clamp, a: clamp(a.x, a.row, 2)),
    **each(["softmax", "log_softmax", "logsumexp"], lambda function, a: function(a.x)),
    **each(["rms_norm", "layer_norm"], lambda norm, a: norm(a.x, a.row, eps=1e-5)),
    **each(["sort", "argsort"], lambda sort, a: sort(a.x)),
    "vecdot-rows": lambda a: sb.vecdot(a.x, a.row),
    "cast": lambda a: sb.cast(a.x, "float16"),
    "cumsum-rows": lambda a: sb.cumsum(a.x, 1),
    "index_add": lambda a: sb.index_add(a.x, a.index, a.x, 1),
    "scatter_add": lambda a: sb.scatter_add(a.x, a.indices, a.x, 1),
    "sort_by_key": lambda a: sb.sort_by_key(a.x, a.x),
    "topk": lambda a: sb.topk(a.x, 3),
    "quantize": lambda a: codes_of(sb.quantize(a.x, "mxfp4")),
    "dequantize": lambda a: sb.dequantize(sb.quantize(a.x, "mxfp8_e4m3"), "float16"),
    "Accumulator-rows": lambda a: accumulated(a, 1),
}
# The calls that a CUDA graph can hold.
QUEUED = {
    **ALONG_ROWS,
    **each([*REDUCTIONS, "has_negative_zero"], lambda reduce, a: reduce(a.x)),
    **each(["sum", "var", "argmax"], lambda reduce, a: reduce(a.x, 0), "-columns"),
    **each(SEGMENTS, lambda reduce, a: reduce(a.transposed, a.offsets)),
    "vecdot": lambda a: sb.vecdot(a.x, a.x, None),
    "cumsum-columns": lambda a: sb.cumsum(a.x, 0),
    "topk-many": lambda a: sb.topk(a.x, a.width // 64),
    "quantize-nvfp4": lambda a: codes_of(sb.quantize(a.x, "nvfp4")),
    "Accumulator": lambda a: accumulated(a, None),
}
ON_EVERY_DEVICE = {
    **QUEUED,
    "Accumulator-bytes": stored,
    "digest": lambda a: sb.digest(a.transposed),
    "diff": lambda a: str(sb.diff(a.x, sb.relu(a.x))),
}
CALLS = {**ON_EVERY_DEVICE, "Communicator": all_reduced}


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def bits(result):
    """What stands for a call's result, whatever its framework and device."""
    return [part if isinstance(part, str) else sb.digest(part) for part in parts(result)]


def run_all(calls, arguments):
    return {name: call(arguments) for name, call in calls.items()}


def bits_of_all(results):
    return {name: bits(result) for name, result in results.items()}


def expected_bits(calls, x):
    """The bits that one CPU thread gives for the NumPy matrix `x`."""
    threads = sb.get_num_threads()
    sb.set_num_threads(1)
    try:
        return {name: bits(call(Arguments(x))) for name, call in calls.items()}
    finally:
        sb.set_num_threads(threads)
