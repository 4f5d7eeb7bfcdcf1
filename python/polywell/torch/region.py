"""Traces a region with Polywell's ops, and runs it on real tensors."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils.dlpack import to_dlpack

from polywell import _core, ops
from polywell._tensor import Tensor, source_line
from polywell.torch import metadata, tensors
from polywell.torch.integers import Integers, Number
from polywell.torch.metadata import tensors_of, value_of
from polywell.torch.partition import Region
from polywell.torch.rules import RULES, Expected, bind, parameters_of
from polywell.torch.support import Support


def op_name(node: Node) -> str:
    return str(getattr(node.target, "overloadpacket", node.target).__name__)


def materialized(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor with its values in memory: not negated, conjugated or all zero by a flag."""
    is_lazy = tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor()
    return tensor.clone() if is_lazy else tensor


@dataclass(frozen=True)
class _Step:
    """A node's operands and results, with Integers' stand-ins for what is symbolic."""

    operands: list[Any]
    results: list[tuple[torch.dtype, list[sympy.Expr]]]


class CompiledRegion:
    """Takes the region's inputs, its key and the value of each of `integers`; gives its outputs."""

    def __init__(
        self, region: Region, support: Support, device: _core.Device, options: dict[str, Any]
    ) -> None:
        self._region = region
        self._device = device
        self._written_back = {copy.args[1] for copy in region.copies}
        self._integers = Integers([value_of(node) for node in region.inputs])
        self._steps = {
            node: _step_of(node, self._integers)
            for node in region.nodes
            if node.target is not operator.getitem
        }
        self.integers = self._integers.needed

        computed = [op_name(n) for n in region.nodes if support.kinds[n] not in ("view", "part")]
        self.name = "_".join(["fused", *list(dict.fromkeys(n.strip("_") for n in computed))[:3]])
        self._fusion = _core.Fusion(_core.CompileOptions(self.name, **options))
        self._compilations = 0
        self.launches: list[_core.Launch] | None = None  # Of the newest plan.
        self.graph_text = ""

    def __call__(
        self, inputs: list[torch.Tensor], key: torch.Tensor | None, integers: list[int]
    ) -> list[torch.Tensor]:
        home = self._region.device
        shared = [to_dlpack(materialized(tensor)) for tensor in inputs]
        for each in self._integers.arguments(integers, home) if integers else ():
            shared.append(to_dlpack(each) if isinstance(each, torch.Tensor) else each)

        call = _core.Call(self._fusion, self._trace, shared, self._device)
        if self._compilations != self._fusion.compilations:
            self._compilations = self._fusion.compilations
            self.launches, self.graph_text = call.launches(), call.graph_text
        return tensors.run(call, home, key)

    def _trace(self, handles: list[_core.Tensor]) -> list[_core.Tensor]:
        region = self._region
        arguments = [Tensor(handle) for handle in handles]
        values = self._integers.bind(arguments) | dict(zip(region.inputs, arguments, strict=False))
        values[region.key] = None  # The launch supplies it.

        for node in region.nodes:
            lines = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
            outer = source_line.set((lines[-1][0], int(lines[-1][1])) if lines else (self.name, 0))
            try:
                values[node] = self._lower(node, values)
            except Exception as error:
                raise _core.InternalError(f"cannot trace {node.format_node()}: {error}") from error
            finally:
                source_line.reset(outer)
        for copy in region.copies:
            ops.update(*(values[operand] for operand in copy.all_input_nodes))
        return [_in_expected_order(values[node], node)._handle for node in region.outputs]

    def _lower(self, node: Node, values: dict[Any, Any]) -> Any:
        def convert(value: Any) -> Any:
            if isinstance(value, Node | Number):
                return values[value]
            if isinstance(value, list | tuple):
                return [convert(item) for item in value]
            if isinstance(value, sympy.Expr):
                return metadata.evaluate(value, values)
            return tensors.DTYPES[value] if isinstance(value, torch.dtype) else value

        if node.target is operator.getitem:
            return operator.getitem(*convert(node.args))
        step = self._steps[node]
        wanted = [
            Expected(convert(dtype), convert(shape), node in self._written_back)
            for dtype, shape in step.results
        ]
        return RULES[node.target].apply(wanted, convert(step.operands))


def _step_of(node: Node, integers: Integers) -> _Step:
    op: Any = node.target
    rule = RULES[op]
    results = tensors_of(node)
    involved = [*results, *(t for each in node.all_input_nodes for t in tensors_of(each))]
    meets_floats = any(tensor.is_floating_point() for tensor in involved)

    def stand_in(value: Any, is_operand: bool) -> Any:
        if isinstance(value, list | tuple):
            return [stand_in(item, is_operand) for item in value]
        if isinstance(value, bool) or not isinstance(value, int | torch.SymInt):
            return value
        if is_operand:
            return integers.as_operand(value, meets_floats)
        return integers.as_size(value, is_extent=False)

    args, kwargs = torch.fx.node.map_arg(
        (node.args, node.kwargs),
        lambda each: value_of(each) if metadata.is_symbolic_number(each) else each,
    )
    operands = rule.simplify(*bind(op, args, kwargs)) if rule.simplify else bind(op, args, kwargs)
    return _Step(
        [
            stand_in(value, rule.calculates_with(parameter, results))
            for parameter, value in zip(parameters_of(op), operands, strict=True)
        ],
        [(t.dtype, [integers.as_size(size, is_extent=True) for size in t.shape]) for t in results],
    )


def _in_expected_order(tensor: Tensor, node: Node) -> Tensor:
    order = metadata.memory_order(value_of(node))
    return (
        tensor if order is None or order == sorted(order) else ops.with_memory_order(tensor, order)
    )
