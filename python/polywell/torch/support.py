"""Decides, before anything is compiled, which nodes Polywell takes."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from polywell.torch import metadata
from polywell.torch.lowering import KEYED
from polywell.torch.metadata import tensors_of, value_of
from polywell.torch.rules import CONVOLUTION, RULES, aten, bind
from polywell.torch.tensors import DTYPES

_MAX_RANK = 12
_WRITES = (
    aten.slice_scatter.default,
    aten.select_scatter.default,
    aten.diagonal_scatter.default,
    aten.as_strided_scatter.default,
    aten.copy_.default,
)
_LIBRARY_WORK = {
    "a matrix product": ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "_scaled_mm"),
    CONVOLUTION: ("convolution", "convolution_backward"),
}
LIBRARY_REASONS = (*_LIBRARY_WORK, "attention")


@dataclass(frozen=True)
class SymbolSource:
    """Where a symbolic size is found at run time: an argument, or an axis of one."""

    argument: Node
    axis: int | None


class Support:
    def __init__(self, graph: Graph) -> None:
        self.symbols = symbol_sources(graph)
        self.kinds: dict[Node, str] = {}  # Of the nodes that Polywell takes.
        self.reasons: dict[Node, str] = {}  # For the tensor ops that it leaves.
        for node in graph.nodes:
            if node.target is operator.getitem:
                if (kind := self.kinds.get(node.all_input_nodes[0])) is not None:
                    self.kinds[node] = "view" if kind == "view" else "part"
            elif node.op == "call_function" and tensors_of(node):
                if reason := self._objection(node):
                    self.reasons[node] = reason
                else:
                    self.kinds[node] = RULES[node.target].kind

    def _objection(self, node: Node) -> str | None:
        target: Any = node.target
        if (rule := RULES.get(target)) is None:
            refusal = operand_objection(node, self.symbols) if target in KEYED else None
            return refusal or why_no_rule(target)
        if reason := operand_objection(node, self.symbols, is_view=rule.kind == "view"):
            return reason
        if rule.only_first_result and any(part.args[1] != 0 for part in node.users):
            return "PyTorch's gradient needs what its own kernel records"
        if rule.objection is None:
            return None
        return rule.objection(*bind(target, *map_arg((node.args, node.kwargs), value_of)))


def operand_objection(
    node: Node, symbols: Mapping[sympy.Symbol, object], is_view: bool = False
) -> str | None:
    """Why Polywell cannot take a node with such operands and results, whatever its op."""
    operands = [each for each in node.all_input_nodes if not metadata.is_symbolic_number(each)]
    if not all(isinstance(value_of(each), torch.Tensor) for each in operands):
        return "an operand is neither a tensor nor a number"
    if node.kwargs.get("generator") is not None:
        return "it has a generator of its own"
    tensors = [tensor for each in (node, *operands) for tensor in tensors_of(each)]
    if len({tensor.device for tensor in tensors}) > 1:
        return "its tensors are on different devices"
    if reason := next(filter(None, map(tensor_objection, tensors)), None):
        return reason

    values = tree_leaves(map_arg((node.args, node.kwargs), value_of))
    if any(isinstance(each, complex | torch.SymFloat | torch.SymBool) for each in values):
        return "an operand is a complex number, or a float or bool computed at run time"
    for size in [size for tensor in tensors for size in tensor.shape] + values:
        if isinstance(size, torch.SymInt) and not metadata.can_evaluate(size.node.expr, symbols):
            return "a size does not follow from the graph's arguments by integer arithmetic"
    is_dense = None not in map(metadata.memory_order, tensors_of(node))
    if not (is_view or is_dense or _is_only_written_elsewhere(node)):
        return "its result is not dense in memory"
    return None


def _is_only_written_elsewhere(node: Node) -> bool:
    """Then nothing sees its strides, which after `x[:, a:b] = y` are those of the view."""
    return all(user.target in _WRITES and user.args[0] is not node for user in node.users)


def why_no_rule(target: Any) -> str:
    name = getattr(target, "overloadpacket", target).__name__
    for reason, names in _LIBRARY_WORK.items():
        if name in names:
            return reason
    return "attention" if "attention" in name else "Polywell has no such op"


def tensor_objection(tensor: torch.Tensor) -> str | None:
    if tensor.dtype not in DTYPES:
        return f"{tensor.dtype} is not supported"
    if tensor.device.type not in ("cpu", "cuda"):
        return f"the device {tensor.device} is not supported"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        return "a tensor is not plain strided memory"
    return f"a tensor has more than {_MAX_RANK} axes" if tensor.ndim > _MAX_RANK else None


def symbol_sources(graph: Graph) -> dict[sympy.Symbol, SymbolSource]:
    sources: dict[sympy.Symbol, SymbolSource] = {}
    for argument in graph.find_nodes(op="placeholder"):
        value = value_of(argument)
        sizes = enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]
        for axis, size in sizes:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                sources.setdefault(size.node.expr, SymbolSource(argument, axis))
    return sources
