"""Traces a region with Polywell's ops, and runs it on real tensors."""

from __future__ import annotations

import operator
import re
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves
from torch.utils.dlpack import to_dlpack

from polywell import _core, ops
from polywell._tensor import Tensor, source_line
from polywell.torch import metadata, tensors
from polywell.torch.lowering import RULES, Expected, bind
from polywell.torch.metadata import expression_of, tensors_of, value_of
from polywell.torch.partition import Region
from polywell.torch.support import Support


def op_name(node: Node) -> str:
    return str(getattr(node.target, "overloadpacket", node.target).__name__)


class CompiledRegion:
    """Takes the region's inputs, then the value of each of `symbols`, and returns its outputs."""

    def __init__(self, region: Region, support: Support, device: _core.Device) -> None:
        self._region = region
        self._device = device
        kinds = {node: support.kinds[node] for node in region.nodes}
        self._draws_random = "random" in kinds.values()
        self.symbols = sorted(_symbols_in(region.nodes) - set(self._axes_by_symbol()), key=str)

        computed = [op_name(node) for node, kind in kinds.items() if kind not in ("view", "part")]
        self.name = "_".join(["fused", *list(dict.fromkeys(n.strip("_") for n in computed))[:3]])
        self._fusion = _core.Fusion(self.name)
        self._compilations = 0
        self.launches: list[_core.Launch] | None = None  # Of the newest plan.
        self.graph_text = ""

    def __call__(self, *arguments: Any) -> list[torch.Tensor]:
        home = self._region.device
        count = len(self._region.inputs)
        shared = [to_dlpack(tensor) for tensor in arguments[:count]]
        # Only tensors have sizes, so each number travels in two that are empty: the lengths of
        # their first axes differ by it, whatever its sign.
        for number in arguments[count:]:
            lengths = max(number, 0), max(-number, 0)
            shared += [to_dlpack(torch.empty((length, 0), device=home)) for length in lengths]

        call = _core.Call(self._fusion, self._trace, shared, self._device)
        if self._compilations != self._fusion.compilations:
            self._compilations = self._fusion.compilations
            self.launches, self.graph_text = call.launches(), call.graph_text
        return tensors.run(
            call, home, tensors.draw_random_key(home) if self._draws_random else None
        )

    def _axes_by_symbol(self) -> dict[sympy.Symbol, tuple[int, int]]:
        return {
            expression_of(size): (position, axis)
            for position, node in enumerate(self._region.inputs)
            for axis, size in enumerate(value_of(node).shape)
            if expression_of(size).is_Symbol
        }

    def _trace(self, handles: list[_core.Tensor]) -> list[_core.Tensor]:
        region = self._region
        arguments = [Tensor(handle) for handle in handles]
        values: dict[Node, Any] = dict(zip(region.inputs, arguments, strict=False))
        sizes = {s: arguments[k].shape[axis] for s, (k, axis) in self._axes_by_symbol().items()}
        carriers = iter(arguments[len(region.inputs) :])
        for symbol in self.symbols:
            sizes[symbol] = next(carriers).shape[0] - next(carriers).shape[0]
        # Comparing tells Polywell all that PyTorch knows: which sizes are static, and which equal.
        for node, tensor in values.items():
            for actual, size in zip(tensor.shape, value_of(node).shape, strict=True):
                expression = expression_of(size)
                if metadata.can_evaluate(expression, sizes):
                    if actual != metadata.evaluate(expression, sizes):
                        raise _core.InternalError(f"{node} lacks the shape that it was traced with")

        for node in region.nodes:
            lines = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
            outer = source_line.set((lines[-1][0], int(lines[-1][1])) if lines else (self.name, 0))
            try:
                values[node] = _lower(node, values, sizes)
            except Exception as error:
                raise _core.InternalError(f"cannot trace {node.format_node()}: {error}") from error
            finally:
                source_line.reset(outer)
        for copy in region.copies:
            ops.update(*(values[operand] for operand in copy.all_input_nodes))
        return [_in_expected_order(values[node], node)._handle for node in region.outputs]


def _symbols_in(nodes: list[Node]) -> set[sympy.Symbol]:
    sizes = [size for node in nodes for tensor in tensors_of(node) for size in tensor.shape]
    sizes += tree_leaves([value_of(each) for node in nodes for each in node.all_input_nodes])
    symbolic = [size for size in sizes if isinstance(size, torch.SymInt)]
    return {symbol for size in symbolic for symbol in expression_of(size).free_symbols}


def _lower(node: Node, values: dict[Node, Any], sizes: dict[sympy.Symbol, _core.Size]) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, Node):
            return values[value] if value in values else convert(value_of(value))
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if isinstance(value, torch.SymInt):
            return metadata.evaluate(expression_of(value), sizes)
        return tensors.DTYPES[value] if isinstance(value, torch.dtype) else value

    target: Any = node.target
    if target is operator.getitem:
        return operator.getitem(*convert(node.args))
    wanted = [Expected(convert(each.dtype), convert(each.shape)) for each in tensors_of(node)]
    result = RULES[target].lower(wanted[0], *convert(bind(target, node.args, node.kwargs)))
    if isinstance(result, Tensor):
        return ops.cast(result, wanted[0].dtype)
    return [ops.cast(part, each.dtype) for part, each in zip(result, wanted, strict=True)]


def _in_expected_order(tensor: Tensor, node: Node) -> Tensor:
    order = metadata.memory_order(value_of(node))
    assert order is not None
    return tensor if order == sorted(order) else ops.with_memory_order(tensor, order)
