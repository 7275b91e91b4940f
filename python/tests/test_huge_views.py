"""Views with far more elements than any memory holds get an answer or an error, at once."""

import numpy as np
import pytest
import samebits as sb
from calls import CALLS, ON_EVERY_DEVICE, REDUCTIONS, Arguments, parts
from conftest import Torch
from oracle import assert_same_bits, sample

FEW, HUGE = 2**6, 2**50
# How a result grows when its elements repeat `HUGE / FEW` times as often. The others stay.
GROWTH = dict.fromkeys(["sum", "nansum", "sum_of_squares", "vecdot", "Accumulator"], 2.0**44)
GROWTH["norm"] = 2.0**22
TOO_MANY_REPEATS = "is broadcast, and this call could read .* repeats"


@pytest.fixture(params=["numpy", pytest.param("torch-gpu", marks=pytest.mark.gpu)])
def kind(request):
    """How to broadcast a NumPy array and to get one back, the calls, and a lack of memory."""
    if request.param == "numpy":
        return np.broadcast_to, np.asarray, CALLS, MemoryError
    home = Torch("cuda")
    lacking = home.torch.cuda.OutOfMemoryError
    return lambda x, shape: home.put(x).expand(shape), home.get, ON_EVERY_DEVICE, lacking


def broadcast_arguments(broadcast, x, shape):
    a, one = Arguments(broadcast(x, shape), lambda x: broadcast(x, x.shape)), np.int32([1])
    a.row, a.index = broadcast(np.float32([3]), shape[1:]), broadcast(one, shape[1:])
    a.indices = broadcast(one, shape)
    return a


@pytest.mark.parametrize(("axis", "suffix"), [(1, "rows"), (0, "columns")])
def test_reductions_answer_and_the_rest_refuse(kind, axis, suffix):
    broadcast, get, calls, lacking = kind
    x = np.expand_dims(sample("float32", FEW), axis)
    huge = broadcast_arguments(broadcast, x, (FEW, HUGE) if axis else (HUGE, FEW))
    few = broadcast_arguments(np.broadcast_to, x, (FEW, FEW))
    for name, call in calls.items():
        operation, _, own = name.partition("-")
        is_reduction = operation in [*REDUCTIONS, "vecdot", "has_negative_zero", "Accumulator"]
        if not is_reduction or own.replace("bytes", "columns") not in ("", suffix):
            with pytest.raises((lacking, MemoryError, ValueError), match=r"(?i)alloc|mem|most"):
                call(huge)
            continue
        actual, expected = parts(call(huge))[0], parts(call(few))[0]
        actual = actual if isinstance(actual, np.ndarray) else get(actual)
        if operation.startswith("arg") and not own and axis:
            expected = expected // FEW * HUGE
        assert_same_bits(actual, expected * GROWTH[operation] if operation in GROWTH else expected)


def test_calls_that_would_read_every_repeat_refuse(kind):
    broadcast = kind[0]
    one, three = broadcast(np.float32([1]), (2**40,)), broadcast(np.float32([1, 2, 3]), (3,))
    index = broadcast(np.int32([1]), (2**40,))
    rows = broadcast(np.zeros(2**20, "float32"), (2**20, 2**20))
    for call in [
        lambda: sb.topk(one, 1),
        lambda: sb.segment_sum(one, broadcast(np.int64([0, 2**40]), (2,))),
        lambda: sb.index_add(three, index, one),
        lambda: sb.logsumexp(rows),
        lambda: sb.var(rows, 1),
        lambda: sb.argmax(rows, 1),
        lambda: sb.vecdot(rows, rows[0]),
        lambda: sb.Accumulator("float32", 2**20).add(rows, 1),
        lambda: sb.digest(one),
        lambda: sb.diff(one, one),
    ]:
        with pytest.raises(ValueError, match=TOO_MANY_REPEATS):
            call()


@pytest.mark.parametrize(
    "huge", [range(2**50), range(2**99), np.broadcast_to(1, 2**50)], ids=["range", "no-len", "view"]
)
def test_a_huge_sequence_is_no_shape(huge):
    for call in [
        lambda: sb.Accumulator("float32", huge),
        lambda: sb.Quantized("mxfp4", huge, np.uint8([0]), np.uint8([0])),
        lambda: sb.Communicator.group(2, gpus=huge),
    ]:
        with pytest.raises((TypeError, ValueError), match=r"shape is|entries"):
            call()
