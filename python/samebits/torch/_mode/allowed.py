"""The operators of PyTorch that give equal bits on CPUs and CUDA as they are.

A name stands for all its overloads and its in-place form. Whatever is neither here nor replaced is
listed as not covered.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.torch._mode.operands import FLOATS, HALVES, INTEGERS, Args, Kwargs, is_plain
from samebits.torch._steps import as_operand

Condition = Callable[[list[Tensor], Args, Kwargs], bool]

# They make, move or describe elements, and compute none.
MOVES = frozenset(
    """
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided zeros zeros_like
    new_zeros ones ones_like new_ones full full_like new_full scalar_tensor zero eye
    _efficientzerotensor _new_zeros_with_same_feature_meta lift_fresh_copy clone _unsafe_view
    unsafe_split unsafe_split_with_sizes set resize resize_as flip roll repeat tril triu diag_embed
    constant_pad_nd index _unsafe_index index_select gather take embedding masked_select
    masked_scatter masked_scatter_backward select_backward slice_backward diagonal_backward
    pixel_shuffle pixel_unshuffle _local_scalar_dense
    is_same_size is_set_to is_pinned _pin_memory record_stream _has_same_storage_numel _assert_async
    _assert_scalar _assert_tensor_metadata sym_size sym_stride sym_numel sym_storage_offset
    """.split()  # noqa: SIM905
)
# Exact, or one correctly rounded step, for every plain type.
EXACT = """
    neg abs sign sgn floor ceil trunc reciprocal eq ne lt le gt ge isnan isinf isposinf
    isneginf logical_not logical_and logical_or logical_xor any all _is_any_true _is_all_true
    nonzero count_nonzero
    """.split()  # noqa: SIM905
# Exact if all that they take and give is integers.
EXACT_FOR_INTEGERS = """
    bitwise_not bitwise_and bitwise_or bitwise_xor floor_divide remainder fmod sum nansum cumsum
    prod cumprod amin amax aminmax minimum maximum fmin fmax clamp clamp_min clamp_max relu hardtanh
    index_add scatter_add searchsorted bucketize isin repeat_interleave tril_indices
    triu_indices
    """.split()  # noqa: SIM905
# They only convert the elements that they copy or select.
COPIES = "cat stack where masked_fill index_fill".split()  # noqa: SIM905


def only_moves(operator: Any) -> bool:
    if operator.namespace != "aten":
        return operator.namespace in ("samebits", "profiler", "prim")
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    return bool(is_view or operator._opname.removesuffix("_") in MOVES)


def _plain(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    return all(map(is_plain, tensors))


def _apart(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    """CUDA calls a tensor equal to itself without looking, and the CPU looks for NaN."""
    return _plain(tensors, args, kwargs) and not (
        args[0].is_floating_point() and args[0].data_ptr() == args[1].data_ptr()
    )


def _unweighted(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    """Even integer weights are summed as floats."""
    weights = args[1] if len(args) > 1 else kwargs.get("weights")
    return weights is None and _integers(tensors, args, kwargs)


def _integers(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    return (
        all(tensor.dtype in INTEGERS for tensor in tensors)
        and (kwargs.get("dtype") or torch.int64) in INTEGERS
        and not any(isinstance(value, float | complex) for value in (*args, *kwargs.values()))
    )


def _converts_alike(source: torch.dtype, target: torch.dtype) -> bool:
    if source == target or (source in INTEGERS and target in INTEGERS):
        return True
    # A float that an integer type cannot hold gives what the hardware likes, and a float64 reaches
    # a 16-bit float through float32 on some devices.
    if source.is_complex or (source == torch.float64 and target in HALVES):
        return False
    return target in FLOATS or target == torch.bool


def _to_copy(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    return _converts_alike(args[0].dtype, kwargs.get("dtype") or args[0].dtype)


def _copy(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    return len(tensors) < 2 or _converts_alike(tensors[1].dtype, tensors[0].dtype)


def _copies(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    """Promotion only widens, except that it leaves out a tensor without axes."""
    dtypes = {tensor.dtype for tensor in tensors}
    if "out" in kwargs:
        return all(_converts_alike(dtype, kwargs["out"].dtype) for dtype in dtypes)
    return not (torch.float64 in dtypes and dtypes & HALVES)


def _arange(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    dtype = tensors[0].dtype if tensors else kwargs.get("dtype")
    if dtype is None:
        is_whole = all(isinstance(number, int) for number in args)
        dtype = torch.int64 if is_whole else torch.get_default_dtype()
    # Whole numbers that the type holds, as it does their differences.
    limit = 1 / torch.finfo(dtype).eps if dtype in FLOATS else math.inf
    return all(number % 1 == 0 and abs(number) <= limit for number in args)


def _holds(dtype: torch.dtype, number: Any) -> bool:
    if isinstance(number, Tensor):
        return number.dtype in (dtype, torch.bool)
    return bool(as_operand(number, dtype) == number)


def _arithmetic(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    """One step without a factor, which would be fused with it."""
    first = tensors[0].dtype
    if not all(map(is_plain, tensors)) or complex in map(type, args):
        return False
    if len(args) > 2 or kwargs.get("alpha", 1) != 1:
        return _integers(tensors, args, kwargs)
    if len(tensors) == 2 and tensors[1].dtype == first and "out" not in kwargs:
        return True
    dtype = torch.result_type(args[0], args[1])
    if dtype in HALVES:
        # The devices disagree on whether the other operand is rounded to this type first.
        return _holds(dtype, args[0]) and _holds(dtype, args[1])
    return dtype != torch.float64 or not any(tensor.dtype in HALVES for tensor in tensors)


def _division(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    if kwargs.get("rounding_mode"):
        return _integers(tensors, args, kwargs)
    # CUDA multiplies by the reciprocal of a number, or of a tensor on the CPU.
    is_beside = isinstance(args[1], Tensor) and args[1].device == tensors[0].device
    return is_beside and _arithmetic(tensors, args, kwargs)


def _round(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    return not kwargs.get("decimals") and _plain(tensors, args, kwargs)


def _threshold(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    numbers = [number for number in args if not isinstance(number, Tensor)]
    dtype = tensors[0].dtype
    is_held = dtype not in HALVES or all(_holds(dtype, n) for n in numbers)
    return is_held and _plain(tensors, args, kwargs)


def _extreme(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    """With an axis it gives indices, which ties leave open."""
    return len(args) == 1 and _integers(tensors, args, kwargs)


def _scatter(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    """The order of the writes does not matter if they are alike, or if no two can meet."""
    _, dim, index, source = args
    if "reduce" in kwargs:
        return _integers(tensors, args, kwargs)
    is_single = index.numel() <= 1 or (-index.ndim <= dim < index.ndim and index.shape[dim] == 1)
    return is_single or not isinstance(source, Tensor)


def _scatter_reduce(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    return args[4] != "mean" and _integers(tensors, args, kwargs)


def _index_put(tensors: list[Tensor], args: Args, kwargs: Kwargs) -> bool:
    _, indices, values, accumulates, *_ = (*args, False)
    if accumulates:
        return _integers(tensors, args, kwargs)
    given = [index for index in indices if index is not None]
    is_mask = len(given) == 1 and given[0].dtype == torch.bool
    return is_mask or values.numel() <= 1 or all(index.numel() <= 1 for index in given)


CONDITIONS: dict[str, Condition] = {
    **dict.fromkeys(EXACT, _plain),
    **dict.fromkeys(EXACT_FOR_INTEGERS, _integers),
    **dict.fromkeys(COPIES, _copies),
    **dict.fromkeys(["add", "sub", "rsub", "mul"], _arithmetic),
    **dict.fromkeys(["threshold", "threshold_backward"], _threshold),
    **dict.fromkeys(["min", "max"], _extreme),
    **dict.fromkeys(["index_put", "_index_put_impl"], _index_put),
    **dict.fromkeys(["copy", "fill", "select_scatter", "slice_scatter", "diagonal_scatter"], _copy),
    "div": _division,
    "equal": _apart,
    "bincount": _unweighted,
    "round": _round,
    "_to_copy": _to_copy,
    "arange": _arange,
    "scatter": _scatter,
    "scatter_reduce": _scatter_reduce,
}
