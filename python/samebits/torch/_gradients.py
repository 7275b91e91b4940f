"""The gradient of each operator, from the steps that `_steps` allows.

A formula returns a gradient for each float tensor that the operator takes, which may still have to
be broadcast. It names what it reads: arguments of the operator, and

- `grad`, and `second_grad` for a second result;
- `result`, the operator's last;
- `needs`, which says for each of those tensors whether its gradient is wanted;
- `x_shape` or `x_dtype` in place of an argument `x`, which then is not kept for the backward pass.

Each step is itself differentiable, which gives the higher derivatives.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

import samebits as sb
from samebits.torch._steps import (
    Axes,
    as_operand,
    converted,
    quotient,
    reduced_axes,
    reduced_shape,
    rounded,
    slice_length,
    widened,
    working_type,
)

Shape = Sequence[int]
Needs = Sequence[bool]
Gradients = tuple[Tensor | None, ...]


def _against(grad: Tensor, shape: Shape, axis: Axes) -> Tensor:
    """The gradient of a reduction's result, with the axes of its input."""
    return grad.reshape(reduced_shape(shape, axis, keepdims=True))


def _working(grad: Tensor, dtype: torch.dtype) -> Tensor:
    return converted(grad, working_type(grad.dtype, dtype))


def _broadcast_axes(shape: Shape, full: Shape) -> tuple[int, ...]:
    added = len(full) - len(shape)
    return tuple(i for i, size in enumerate(full) if i < added or shape[i - added] != size)


def _summed_to(like: Tensor, terms: Tensor) -> Tensor:
    axes = _broadcast_axes(like.shape, terms.shape)
    if not axes:
        return converted(terms, like.dtype)
    total: Tensor = sb.sum(terms, axes, dtype=like.dtype)
    return total.reshape(like.shape)


def _is_same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def _centered(x: Tensor, axis: Axes, dtype: torch.dtype) -> Tensor:
    rough = converted(x, dtype) - sb.mean(x, axis, keepdims=True, dtype=dtype)
    # The mean was rounded, by an amount that matters where it is far larger than the spread.
    centered: Tensor = rough.sub_(sb.mean(rough, axis, keepdims=True))
    return centered


def _unit(x: Tensor, size: Tensor) -> Tensor:
    """`x / size`, for an `x` that is zero where `size` is."""
    return x / torch.where(size == 0, 1, size)


def unchanged(grad: Tensor, x_dtype: torch.dtype) -> Gradients:
    return (converted(grad, x_dtype),)


def total(grad: Tensor, x_shape: Shape, x_dtype: torch.dtype, axis: Axes) -> Gradients:
    return unchanged(_against(grad, x_shape, axis), x_dtype)


def mean(grad: Tensor, x_shape: Shape, x_dtype: torch.dtype, axis: Axes) -> Gradients:
    share = quotient(_against(grad, x_shape, axis), slice_length(x_shape, axis))
    return (rounded(share, x_dtype),)


def _only(where: Tensor, grad: Tensor, dtype: torch.dtype) -> Tensor:
    return converted(torch.where(where, widened(converted(grad, dtype)), 0), dtype)


def _shared(grad: Tensor, among: Tensor, axis: Axes, dtype: torch.dtype) -> Tensor:
    count = sb.sum(among, axis, keepdims=True).clamp(min=1)
    return _only(among, rounded(quotient(_against(grad, among.shape, axis), count), dtype), dtype)


def nansum(grad: Tensor, x: Tensor, axis: Axes) -> Gradients:
    return (_only(~widened(x).isnan(), _against(grad, x.shape, axis), x.dtype),)


def nanmean(grad: Tensor, x: Tensor, axis: Axes) -> Gradients:
    return (_shared(grad, ~widened(x).isnan(), axis, x.dtype),)


def extreme(grad: Tensor, x: Tensor, result: Tensor, axis: Axes) -> Gradients:
    reached = _is_same(widened(x), widened(_against(result, x.shape, axis)))
    return (_shared(grad, reached, axis, x.dtype),)


def sum_of_squares(grad: Tensor, x: Tensor, axis: Axes) -> Gradients:
    grad = _working(_against(grad, x.shape, axis), x.dtype)
    return (rounded(converted(x, grad.dtype) * (grad + grad), x.dtype),)


def norm(grad: Tensor, x: Tensor, axis: Axes) -> Gradients:
    grad = _working(_against(grad, x.shape, axis), x.dtype)
    size = sb.norm(x, axis, keepdims=True, dtype=grad.dtype)
    return (rounded(_unit(converted(x, grad.dtype), size).mul_(grad), x.dtype),)


def _per_degree_of_freedom(grad: Tensor, x: Tensor, axis: Axes, correction: float | None) -> Tensor:
    divisor = max(slice_length(x.shape, axis) - (correction or 0), 0)
    share = quotient(_against(grad, x.shape, axis), divisor)
    return converted(share, working_type(grad.dtype, x.dtype))


def var(grad: Tensor, x: Tensor, axis: Axes, correction: float | None) -> Gradients:
    share = _per_degree_of_freedom(grad, x, axis, correction)
    return (rounded(_centered(x, axis, share.dtype).mul_(share + share), x.dtype),)


def std(grad: Tensor, x: Tensor, axis: Axes, correction: float | None) -> Gradients:
    share = _per_degree_of_freedom(grad, x, axis, correction)
    size = sb.std(x, axis, keepdims=True, dtype=share.dtype, correction=correction)
    return (rounded(_unit(_centered(x, axis, share.dtype), size).mul_(share), x.dtype),)


def vecdot(grad: Tensor, a: Tensor, b: Tensor, axis: Axes, needs: Needs) -> Gradients:
    full = torch.broadcast_shapes(a.shape, b.shape)
    grad = _working(_against(grad, full, axis), a.dtype)

    def of(own: Tensor, other: Tensor) -> Tensor:
        other = converted(other, grad.dtype).expand(full)
        if axes := _broadcast_axes(own.shape, full):
            summed: Tensor = sb.vecdot(grad, other, axes, dtype=own.dtype)
            return summed.reshape(own.shape)
        return rounded(grad * other, own.dtype)

    return of(a, b) if needs[0] else None, of(b, a) if needs[1] else None


def cumsum(
    grad: Tensor, x_dtype: torch.dtype, axis: int | None, exclusive: bool, reverse: bool
) -> Gradients:
    return (sb.cumsum(grad, axis, exclusive, not reverse, dtype=x_dtype),)


def _for_each_row(of_segments: Tensor, offsets: Tensor, rows: int) -> Tensor:
    """Each row's entry of `of_segments`, or zero for a row outside them all."""
    numbers = torch.arange(rows, device=offsets.device)
    padded = pad(widened(of_segments), [0, 0] * (of_segments.ndim - 1) + [1, 1])
    return padded.index_select(0, torch.searchsorted(offsets.long().contiguous(), numbers + 1))


def segment_sum(grad: Tensor, x_shape: Shape, x_dtype: torch.dtype, offsets: Tensor) -> Gradients:
    return unchanged(_for_each_row(converted(grad, x_dtype), offsets, x_shape[0]), x_dtype)


def segment_extreme(grad: Tensor, x: Tensor, result: Tensor, offsets: Tensor) -> Gradients:
    reached = _is_same(widened(x), _for_each_row(result, offsets, len(x)))
    shares = rounded(quotient(grad, sb.segment_sum(reached, offsets).clamp(min=1)), x.dtype)
    return (_only(reached, _for_each_row(shares, offsets, len(x)), x.dtype),)


def index_add(
    grad: Tensor, index: Tensor, source_shape: Shape, axis: int, needs: Needs
) -> Gradients:
    if not needs[1]:
        return grad, None
    taken = torch.atleast_1d(widened(grad)).index_select(axis, index.long().reshape(-1))
    return grad, converted(taken, grad.dtype).reshape(source_shape)


def scatter_add(
    grad: Tensor, index: Tensor, source_shape: Shape, axis: int, needs: Needs
) -> Gradients:
    if not needs[1]:
        return grad, None
    if not index.numel():
        return grad, grad.new_zeros(())
    taken = widened(grad).gather(axis, index.long())
    unread = [whole - read for whole, read in zip(source_shape, taken.shape, strict=False)]
    if any(unread):
        taken = pad(taken, [side for count in reversed(unread) for side in (0, count)])
    return grad, converted(taken, grad.dtype).reshape(source_shape)


def _put_back(grad: Tensor, indices: Tensor, shape: Shape, axis: int) -> Tensor:
    movable = widened(grad)
    return converted(movable.new_zeros(shape).scatter_(axis, indices, movable), grad.dtype)


def sort(grad: Tensor, x: Tensor, axis: int, descending: bool) -> Gradients:
    return (_put_back(grad, sb.argsort(x, axis, descending), x.shape, axis),)


def sort_by_key(
    grad: Tensor, second_grad: Tensor, keys: Tensor, axis: int, descending: bool, needs: Needs
) -> Gradients:
    order = sb.argsort(keys, axis, descending)
    return tuple(
        _put_back(moved, order, keys.shape, axis) if needed else None
        for moved, needed in zip((grad, second_grad), needs, strict=True)
    )


def topk(grad: Tensor, result: Tensor, x_shape: Shape, axis: int) -> Gradients:
    return (_put_back(grad, result, x_shape, axis),)


def relu(grad: Tensor, result: Tensor) -> Gradients:
    passed = torch.ops.aten.threshold_backward(widened(grad), widened(result), 0)
    return (converted(passed, grad.dtype),)


def pick(
    grad: Tensor,
    result: Tensor,
    first: Tensor | None,
    second: Tensor | None,
    third: Tensor | None,
    first_number: float | None,
    second_number: float | None,
    third_number: float | None,
    needs: Needs,
) -> Gradients:
    """A number that equals the result takes its gradient. Else the tensors that do share it."""
    dtype, grad, result = grad.dtype, widened(grad), widened(result)
    for number in (first_number, second_number, third_number):
        if number is not None:
            grad = torch.where(result == as_operand(number, dtype), 0, grad)
    operands = {i: t for i, t in enumerate((first, second, third)) if t is not None}
    terms = dict.fromkeys(operands, grad)
    if len(operands) > 1:
        reached = {i: _is_same(widened(tensor), result) for i, tensor in operands.items()}
        count = functools.reduce(torch.add, [mask.view(torch.uint8) for mask in reached.values()])
        share = _working(grad, dtype) / count.clamp(min=1)
        share = rounded(share, share.dtype)
        terms = {i: torch.where(reached[i], share, 0) for i in operands if needs[i]}
    return tuple(_summed_to(operands[i], terms[i]) if needs[i] else None for i in range(3))


def softmax(grad: Tensor, result: Tensor, x_dtype: torch.dtype, axis: int) -> Gradients:
    wide = working_type(grad.dtype, x_dtype)
    expected = sb.vecdot(grad, result, axis, keepdims=True, dtype=wide)
    return (rounded((converted(grad, wide) - expected).mul_(widened(result)), x_dtype),)


def log_softmax(grad: Tensor, x: Tensor, x_dtype: torch.dtype, axis: int) -> Gradients:
    wide = working_type(grad.dtype, x_dtype)
    whole = sb.sum(grad, axis, keepdims=True, dtype=wide)
    taken = _scaled(sb.softmax(x, axis, dtype=wide), -whole)
    return (rounded(taken.add_(widened(grad)), x_dtype),)


def logsumexp(grad: Tensor, x: Tensor, axis: int) -> Gradients:
    grad = _working(_against(grad, x.shape, axis), x.dtype)
    return (rounded(_scaled(sb.softmax(x, axis, dtype=grad.dtype), grad), x.dtype),)


def _scaled(temporary: Tensor, factor: Tensor) -> Tensor:
    """`temporary * factor`, in place unless a higher derivative needs the old values."""
    return temporary * factor if temporary.requires_grad else temporary.mul_(factor)


def _with_eps(spread: Tensor, eps: float) -> Any:
    """sqrt(spread^2 + eps). Not all of PyTorch's square roots are correctly rounded."""
    return sb.norm(torch.stack([spread, torch.full_like(spread, math.sqrt(eps))]), 0)


def _through_norm(grad: Tensor, weight: Tensor | None, unit: Tensor, centers: bool) -> Tensor:
    """The gradient of a normalised row `unit`, less what would change its size or its mean."""
    if weight is not None:
        grad = grad * converted(weight, grad.dtype)
    along = sb.vecdot(grad, unit, keepdims=True, dtype=torch.float64)
    across = _scaled(unit, converted(quotient(along, -unit.shape[-1]), unit.dtype)).add_(grad)
    return across.sub_(sb.mean(grad, -1, keepdims=True)) if centers else across


def _of_weight(grad: Tensor, unit: Tensor, weight: Tensor) -> Any:
    return sb.vecdot(grad, unit, reduced_axes(None, grad.ndim - 1), dtype=weight.dtype)


def rms_norm(
    grad: Tensor,
    second_grad: Tensor | None,
    x: Tensor,
    weight: Tensor | None,
    eps: float,
    round_before_weight: bool,
    needs: Needs,
) -> Gradients:
    grad, of_x, of_weight = _working(grad, x.dtype), None, None
    unit = sb.rms_norm(x, eps=eps, dtype=grad.dtype)
    if weight is not None and needs[1]:
        used = sb.rms_norm(x, eps=eps, dtype=x.dtype) if round_before_weight else unit
        of_weight = _of_weight(grad, converted(used, grad.dtype), weight)
    if needs[0]:
        length = sb.norm(x, -1, keepdims=True, dtype=torch.float64)
        size = _with_eps(quotient(length, math.sqrt(x.shape[-1])), eps)
        of_x = _through_norm(grad, weight, unit, centers=False).div_(converted(size, grad.dtype))
        of_x = rounded(of_x if second_grad is None else of_x.add_(widened(second_grad)), x.dtype)
    return of_x, of_weight


def add_rms_norm(
    grad: Tensor,
    second_grad: Tensor,
    result: Tensor,
    weight: Tensor | None,
    eps: float,
    round_before_weight: bool,
    needs: Needs,
) -> Gradients:
    needs = needs[0] or needs[2], needs[1]
    of_sum, of_weight = rms_norm(grad, second_grad, result, weight, eps, round_before_weight, needs)
    return of_sum, of_weight, of_sum


def layer_norm(
    grad: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, needs: Needs
) -> Gradients:
    of_bias = _summed_to(bias, grad[None]) if bias is not None and needs[2] else None
    grad, of_x = _working(grad, x.dtype), None
    unit = sb.layer_norm(x, eps=eps, dtype=grad.dtype)
    of_weight = _of_weight(grad, unit, weight) if weight is not None and needs[1] else None
    if needs[0]:
        size = converted(
            _with_eps(sb.std(x, -1, keepdims=True, dtype=torch.float64), eps), grad.dtype
        )
        of_x = rounded(_through_norm(grad, weight, unit, centers=True).div_(size), x.dtype)
    return of_x, of_weight, of_bias
