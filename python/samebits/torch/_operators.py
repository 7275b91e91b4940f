"""The operators in `torch.ops.samebits`."""

from typing import Any

from torch import Tensor

import samebits as sb
from samebits.torch import _gradients as gradients
from samebits.torch import _results as results
from samebits.torch._library import Function, define

_AXES = "int[]? axis, bool keepdims"
_REDUCTION = f"Tensor x, {_AXES}, str? determinism"
_DTYPE = "ScalarType? dtype"
_ROUNDING = f"{_REDUCTION}, {_DTYPE}"
_SUM = f"{_ROUNDING}, Scalar? initial"
_SPREAD = f"{_ROUNDING}, float? correction"
_EXTREME = f"{_REDUCTION}, Scalar? initial"
_SEGMENTS = "Tensor x, Tensor offsets"
_SCATTER = "Tensor x, Tensor index, Tensor source, int axis"
_ORDER = "int axis, bool descending"
_ROW = f"Tensor x, int axis, {_DTYPE}"
_RMS = f"float eps, bool round_before_weight, {_DTYPE}"
# Each operand is a tensor, a number or absent.
_PICK = (
    "Tensor? first, Tensor? second, Tensor? third, "
    "Scalar? first_number, Scalar? second_number, Scalar? third_number"
)


def _native(name: str, parameters: str, *functions: Function, results: int = 1) -> None:
    define(name, parameters, getattr(sb, name), *functions, results=results)


def _pick(name: str, count: int) -> None:
    native = getattr(sb, name)

    def compute(**operands: Tensor | float | None) -> Any:
        given = list(operands.values())
        return native(*(given[i + 3] if given[i] is None else given[i] for i in range(count)))

    define(name, _PICK, compute, results.picked, gradients.pick)


_native("sum", _SUM, results.total, gradients.total)
_native("nansum", _SUM, results.total, gradients.nansum)
_native("mean", _ROUNDING, results.average, gradients.mean)
_native("nanmean", _ROUNDING, results.average, gradients.nanmean)
_native("sum_of_squares", _ROUNDING, results.total, gradients.sum_of_squares)
_native("norm", _ROUNDING, results.average, gradients.norm)
_native("var", _SPREAD, results.average, gradients.var)
_native("std", _SPREAD, results.average, gradients.std)
_native(
    "vecdot",
    f"Tensor a, Tensor b, {_AXES}, str? determinism, {_DTYPE}",
    results.products,
    gradients.vecdot,
)
for _name in ("min", "max", "nanmin", "nanmax"):
    _native(_name, _EXTREME, results.extreme, gradients.extreme)
for _name in ("argmin", "argmax"):
    _native(_name, _REDUCTION, results.position)

_native(
    "cumsum",
    f"Tensor x, int? axis, bool exclusive, bool reverse, {_DTYPE}",
    results.computed,
    gradients.cumsum,
)
_native("segment_sum", f"{_SEGMENTS}, {_DTYPE}", results.segment_totals, gradients.segment_sum)
for _name in ("segment_min", "segment_max"):
    _native(_name, _SEGMENTS, results.segment_extremes, gradients.segment_extreme)
_native("index_add", _SCATTER, results.alike, gradients.index_add)
_native("scatter_add", _SCATTER, results.row_major, gradients.scatter_add)

_native("sort", f"Tensor x, {_ORDER}", results.alike, gradients.sort)
_native("argsort", f"Tensor x, {_ORDER}", results.order)
_native(
    "sort_by_key",
    f"Tensor keys, Tensor values, {_ORDER}",
    results.pairs,
    gradients.sort_by_key,
    results=2,
)
_native(
    "topk", "Tensor x, SymInt k, int axis, bool largest", results.top, gradients.topk, results=2
)

for _name in ("minimum", "maximum", "fmin", "fmax"):
    _pick(_name, 2)
for _name in ("clamp", "fclamp"):
    _pick(_name, 3)
_native("relu", "Tensor x", results.alike, gradients.relu)
_native("is_negative_zero", "Tensor x", results.mask)
_native("has_negative_zero", "Tensor x", results.flag)
_native("remove_negative_zero", "Tensor x", results.alike, gradients.unchanged)
_native("cast", "Tensor x, ScalarType dtype, bool saturate", results.computed, gradients.unchanged)

_native("softmax", _ROW, results.computed, gradients.softmax)
_native("log_softmax", _ROW, results.computed, gradients.log_softmax)
_native("logsumexp", f"{_ROW}, bool keepdims", results.total, gradients.logsumexp)
_native("rms_norm", f"Tensor x, Tensor? weight, {_RMS}", results.computed, gradients.rms_norm)
define(
    "add_rms_norm",
    f"Tensor x, Tensor? weight, Tensor residual, {_RMS}",
    sb.rms_norm,
    results.computed_and_sum,
    gradients.add_rms_norm,
    results=2,
)
_native(
    "layer_norm",
    f"Tensor x, Tensor? weight, Tensor? bias, float eps, {_DTYPE}",
    results.computed,
    gradients.layer_norm,
)
