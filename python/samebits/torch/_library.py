"""Registering an operation with PyTorch, together with its gradient.

The gradient is an operator of its own, since a compiler would otherwise fuse its steps and change
their rounding.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

Function = Callable[..., Any]
Arguments = dict[str, Any]

_LIBRARY = torch.library.Library("samebits", "FRAGMENT")
_INTEGER_TENSORS = ("index", "offsets")


def define(
    name: str,
    parameters: str,
    compute: Function,
    describe: Function,
    gradient: Function | None = None,
    *,
    results: int = 1,
) -> None:
    """Makes `torch.ops.samebits.<name>`, which passes its `parameters` to `compute` by name.

    `describe` is from `_results` and `gradient` from `_gradients`. Each gets what it names.
    """
    names = [parameter.split()[-1] for parameter in parameters.split(", ")]
    described = _parameters_of(describe)

    def fake(*args: Any) -> Any:
        arguments = dict(zip(names, args, strict=True))
        return describe(*(arguments[name] for name in described))

    def kernel(*args: Any) -> Any:
        found = compute(**dict(zip(names, args, strict=True)))
        if all(arg.is_contiguous() for arg in args if isinstance(arg, Tensor)):
            return found
        planned = fake(*args)
        return _laid_out(found, planned) if results == 1 else tuple(map(_laid_out, found, planned))

    operator = _register(name, parameters, results, kernel, fake)
    if gradient is None:
        _record(operator, lambda *_: None, lambda ctx, *_: (None,) * len(ctx.needs_input_grad))
    else:
        _Gradient(operator, parameters, gradient)


def below_autograd(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function` on tensors that ask for gradients, when autograd has seen to those."""
    backward, forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
    torch._C._set_grad_enabled(False)
    torch._C._set_fwd_grad_enabled(False)
    try:
        return function(*args, **kwargs)
    finally:
        torch._C._set_grad_enabled(backward)
        torch._C._set_fwd_grad_enabled(forward)


def _parameters_of(function: Function) -> list[str]:
    return list(inspect.signature(function).parameters)


def _register(name: str, parameters: str, results: int, kernel: Function, fake: Function) -> Any:
    schema = f"{name}({parameters}) -> ({', '.join(['Tensor'] * results)})"
    _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, functools.partial(below_autograd, kernel), "CompositeExplicitAutograd")
    torch.library.register_fake(f"samebits::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.samebits, name).default


def _record(operator: Any, keep: Function, backward: Function) -> None:
    """Like `torch.library.register_autograd`, which gives forward mode a tangent of zero."""

    def run(keys: Any, args: Sequence[Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *args)

    def forward(ctx: Any, *args: Any) -> Any:
        results = run(args[-1], args[:-1])
        keep(ctx, args[:-1], results)
        return results

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    node: Any = type(f"samebits_{operator._opname}_", (torch.autograd.Function,), members)

    def kernel(keys: Any, *args: Any) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, args)):
            raise ValueError(f"{operator} has no forward-mode gradient: detach its inputs")
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*args)):
            return run(keys, args)
        if torch._C._are_functorch_transforms_active():
            raise ValueError(f"{operator} has no gradient in torch.func: use torch.autograd")
        return node.apply(*args, keys)

    _LIBRARY.impl(operator, kernel, "Autograd", with_keyset=True)


def _has_tangent(value: object) -> bool:
    return isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None


def _laid_out(values: Tensor, planned: Tensor) -> Tensor:
    fits = values.stride() == planned.stride() and values.shape == planned.shape
    return values if fits else planned.copy_(values)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _keep(ctx: Any, values: Sequence[Any]) -> None:
    ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in values))
    ctx.others = [None if isinstance(value, Tensor) else value for value in values]


def _kept(ctx: Any) -> list[Any]:
    pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
    return [other if tensor is None else tensor for tensor, other in pairs]


class _Gradient:
    """Makes `formula` the operator `<name>_backward`, and the gradient of `forward`."""

    def __init__(self, forward: Any, parameters: str, formula: Function) -> None:
        schema = forward._schema.arguments
        self.formula, self.read = formula, _parameters_of(formula)
        self.names = [argument.name for argument in schema]
        self.inputs = [
            place
            for place, argument in enumerate(schema)
            if "Tensor" in str(argument.type) and argument.name not in _INTEGER_TENSORS
        ]
        self.operator = _register(
            f"{forward._opname}_backward",
            f"Tensor? grad, Tensor? second_grad, bool[] needs, Tensor? result, {parameters}",
            len(self.inputs),
            self.kernel,
            self.fake,
        )
        _record(forward, self.keep, self.backward)
        _record(self.operator, lambda ctx, inputs, _: _keep(ctx, inputs), self.backward_again)

    def keep(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        kept = list(inputs)
        ctx.unread = {}
        for place in self.inputs:
            if self.names[place] not in self.read and kept[place] is not None:
                ctx.unread[place], kept[place] = (kept[place].shape, kept[place].dtype), None
        _keep(ctx, [_as_tuple(output)[-1] if "result" in self.read else None, *kept])

    def backward(self, ctx: Any, grad: Any, second_grad: Any = None) -> tuple[Any, ...]:
        result, *args = _kept(ctx)
        for place, (shape, dtype) in ctx.unread.items():
            like = second_grad if grad is None else grad
            args[place] = like.new_empty((), dtype=dtype).expand(shape)
        needs = [ctx.needs_input_grad[place] for place in self.inputs]
        second_grad = second_grad if "second_grad" in self.read else None
        found = _as_tuple(self.operator(grad, second_grad, needs, result, *args))
        gradients = dict(zip(self.inputs, found, strict=True))
        return tuple(gradients[i] if need else None for i, need in enumerate(ctx.needs_input_grad))

    def evaluate(self, grad: Any, second_grad: Any, needs: Any, result: Any, *args: Any) -> Any:
        known: Arguments = dict(zip(self.names, args, strict=True))
        known.update(grad=grad, second_grad=second_grad, needs=needs, result=result)

        def find(name: str) -> Any:
            owner, _, attribute = name.rpartition("_")
            return known[name] if name in known else getattr(known[owner], attribute)

        return self.formula(*map(find, self.read))

    def fake(self, grad: Any, second_grad: Any, needs: Any, result: Any, *args: Any) -> Any:
        like = second_grad if grad is None else grad
        planned = tuple(
            torch.empty_like(args[place]) if needed else like.new_empty(0)
            for place, needed in zip(self.inputs, needs, strict=True)
        )
        return planned if len(planned) > 1 else planned[0]

    def kernel(self, grad: Any, second_grad: Any, needs: Any, *args: Any) -> Any:
        found = self.evaluate(grad, second_grad, needs, *args)
        planned = _as_tuple(self.fake(grad, second_grad, needs, *args))
        # An operator's results may share memory neither with its arguments nor with each other.
        taken = [given for given in (grad, second_grad) if given is not None]
        results = []
        for values, plan, needed in zip(found, planned, needs, strict=True):
            if needed:
                is_shared = any(
                    values.untyped_storage() is other.untyped_storage() for other in taken
                )
                plan = plan.copy_(values) if is_shared else _laid_out(values, plan)
                taken.append(plan)
            results.append(plan)
        return tuple(results) if len(results) > 1 else results[0]

    def backward_again(self, ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        """Differentiates the formula's steps, in the mode so that their own sums are exact."""
        from samebits.torch._mode import mode

        create_graph, wanted = torch.is_grad_enabled(), ctx.needs_input_grad[:-1]
        with torch.enable_grad(), mode():
            # Views keep apart the arguments that were computed from one another.
            args = [a.view_as(a) if w else a for a, w in zip(_kept(ctx), wanted, strict=True)]
            pairs = [
                (values.expand(grad.shape), grad)
                for values, grad, needed in zip(self.evaluate(*args), grads, args[2], strict=True)
                if needed and values.requires_grad
            ]
            if not pairs:
                return (None,) * len(ctx.needs_input_grad)
            outputs, weights = zip(*pairs, strict=True)
            inputs = [arg for arg, is_wanted in zip(args, wanted, strict=True) if is_wanted]
            found = iter(
                torch.autograd.grad(
                    outputs, inputs, weights, create_graph=create_graph, allow_unused=True
                )
            )
        return tuple(next(found) if is_wanted else None for is_wanted in ctx.needs_input_grad)
