"""PyTorch's negative log-likelihood, which is the second half of its cross entropy."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import samebits as sb
from samebits.torch._mode.operands import FLOATS, require
from samebits.torch._steps import converted, quotient, rounded

_NONE, _MEAN = 0, 1


class _Targets:
    def __init__(self, scores: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> None:
        require(scores.dtype in FLOATS and target.dtype in (torch.int64, torch.uint8))
        self.axis = axis = min(1, scores.ndim - 1)
        if scores.ndim == 1 and target.shape == (1,):
            target = target[0]
        require(target.shape == scores.shape[:axis] + scores.shape[axis + 1 :])
        require(scores.shape[axis] and target.device == scores.device)
        target = target.long().unsqueeze(axis)
        self.counted = target != ignored
        self.classes = torch.where(self.counted, target, 0)
        if weight is None:
            self.weights = self.counted.to(scores.dtype)
        else:
            require(weight.shape == (scores.shape[axis],) and weight.dtype == scores.dtype)
            self.weights = self.masked(weight[self.classes])

    def masked(self, values: Tensor) -> Tensor:
        return torch.where(self.counted, values, 0)


def nll_loss(
    ndims: tuple[int, ...],
    self: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
) -> tuple[Tensor, Tensor]:
    require(self.ndim in ndims)
    targets = _Targets(self, target, weight, ignore_index)
    losses = targets.masked(-self.gather(targets.axis, targets.classes))
    if reduction == _NONE and self.ndim > 1:
        each = rounded(losses * targets.weights, self.dtype)
        return each.squeeze(targets.axis).contiguous(), self.new_zeros(())
    total_weight = sb.sum(targets.weights, dtype=torch.float64)
    if reduction == _MEAN:
        total = sb.vecdot(losses, targets.weights, None, dtype=torch.float64)
        loss = rounded(quotient(total, total_weight), self.dtype)
    else:
        loss = sb.vecdot(losses, targets.weights, None)
    return loss, converted(total_weight, self.dtype)


def nll_loss_backward(
    grad: Tensor,
    self: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total_weight: Tensor,
) -> Tensor:
    targets = _Targets(self, target, weight, ignore_index)
    grad = grad.unsqueeze(targets.axis) if reduction == _NONE and self.ndim > 1 else grad.view(())
    # `total_weight` has the type of the scores, and a float16 is infinite from 65520 targets on.
    divisor = sb.sum(targets.weights, dtype=torch.float64) if reduction == _MEAN else 1
    share = quotient(grad, divisor)
    each = rounded(targets.masked(-share * converted(targets.weights, share.dtype)), self.dtype)
    return self.new_zeros(self.shape).scatter_(targets.axis, targets.classes, each)


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "nll_loss_forward": functools.partial(nll_loss, (1, 2)),
    "nll_loss2d_forward": functools.partial(nll_loss, (4,)),
    "nll_loss_backward": nll_loss_backward,
    "nll_loss2d_backward": nll_loss_backward,
}
