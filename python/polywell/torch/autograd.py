"""Makes a Fusion's call one node of PyTorch's autograd graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from polywell import _core
from polywell._arrays import CallArrays
from polywell.torch.draws import draw_key

# Gives the call of a pair's forward fusion, for gradients with respect to these arguments.
Prepare = Callable[[list[int]], tuple[_core.Call, CallArrays]]


def _never_traced(_: list[_core.Tensor]) -> list[_core.Tensor]:
    raise AssertionError("a backward fusion has its graph already")


class FusionNode(torch.autograd.Function):  # type: ignore[misc]
    """`apply(prepare, *arguments)` gives the fusion's outputs."""

    @staticmethod
    def forward(ctx: Any, prepare: Prepare, *arguments: Any) -> tuple[torch.Tensor, ...]:
        ctx.positions = [k for k, needs in enumerate(ctx.needs_input_grad[1:]) if needs]
        call, arrays = prepare(ctx.positions)
        for position in set(call.updated()) & set(ctx.positions):
            raise _core.Error(
                f"argument {position} is updated in place, but requires a gradient; return its new "
                "value, or call the fusion under torch.no_grad()"
            )
        ctx.pair = pair = call.pair
        ctx.device = call.device
        # PyTorch's generator is the one that checkpointing winds back.
        key = draw_key(torch.device(arrays.device)) if call.draws else None
        ctx.key = key if pair.shares_random_key else None
        results = arrays.run(call, key)

        saved = [arguments[k] for k in pair.saved_arguments]
        saved += [results[k] for k in pair.saved_results]
        ctx.save_for_backward(*(each if torch.is_tensor(each) else None for each in saved))
        ctx.others = [None if torch.is_tensor(each) else each for each in saved]
        outputs = results[: pair.outputs]
        differentiable = set(pair.differentiable_outputs)
        ctx.mark_non_differentiable(*(y for k, y in enumerate(outputs) if k not in differentiable))
        return tuple(outputs)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        saved = zip(ctx.saved_tensors, ctx.others, strict=True)
        arguments = [other if tensor is None else tensor for tensor, other in saved]
        arguments += [gradients[k] for k in ctx.pair.differentiable_outputs]
        arrays = CallArrays(arguments, None, None, like=arguments[-1])
        call = _core.Call(ctx.pair.backward, _never_traced, arrays.shared(), ctx.device)
        found = dict(zip(ctx.positions, arrays.run(call, ctx.key), strict=True))
        return None, *(found.get(k) for k in range(len(ctx.needs_input_grad) - 1))
