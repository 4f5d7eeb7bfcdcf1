"""Quicker ways to have PyTorch do what stays with it. A call through `torch.ops` takes 3 us."""

from __future__ import annotations

from typing import Any

import torch
from torch._guards import TracingContext
from torch.fx import Graph, Node

from polywell.torch.metadata import value_of
from polywell.torch.rules import aten
from polywell.torch.tensors import guards

# Their results are row-major, whatever their operands.
PRODUCTS = {aten.mm.default: torch.mm, aten.addmm.default: torch.addmm, aten.bmm.default: torch.bmm}
_METHODS = {aten.view.default: "view", aten.t.default: "t", aten.transpose.int: "transpose"}


def shorten(call: Node) -> None:
    if call.target in _METHODS:
        call.op, call.target = "call_method", _METHODS[call.target]
    elif call.target in PRODUCTS:
        call.target = PRODUCTS[call.target]


def are_arguments_guarded() -> bool:
    """By Dynamo, unless DistributedDataParallel has cut its graph into several."""
    context = TracingContext.try_get()
    return bool(context and context.guards_context.dynamo_guards and not context.fakify_first_call)


def only_reads(node: Node) -> bool:
    """Whether no one can tell afterwards what its operands were views of."""
    schema = getattr(node.target, "_schema", None)
    return schema is not None and not any(each.alias_info for each in schema.arguments)


def reinterpreted(graph: Graph, memory: Node, base: Node, view: Node) -> Node | None:
    """A chain of views in one step, if its layout is constant. `memory` is the base's value."""
    whole, part = value_of(base), value_of(view)
    if not isinstance(part, torch.Tensor) or part.dtype != whole.dtype:
        return None
    offsets = part.storage_offset(), whole.storage_offset()
    numbers: list[Any] = [*part.shape, *part.stride(), *whole.stride(), *offsets]
    if not all(isinstance(each, int) for each in numbers):
        return None
    layout = tuple(part.shape), part.stride(), offsets[0] - offsets[1]
    return graph.call_function(guards._reinterpret_tensor, (memory, *layout))
