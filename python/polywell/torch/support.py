"""Decides, before anything is compiled, which nodes Polywell takes."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._ops import OperatorBase
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from polywell.torch import control_flow, metadata, products
from polywell.torch.lowering import KEYED
from polywell.torch.lowering.products import ATTENTION, PRODUCT
from polywell.torch.metadata import op_name, tensors_of, value_of
from polywell.torch.rules import CONVOLUTION, RULES, aten, bind, parameters_of
from polywell.torch.settings import Settings
from polywell.torch.tensors import DTYPES

_MAX_RANK = 12
_SYMBOLIC = (torch.SymInt, torch.SymFloat)
_WRITES = (
    aten.slice_scatter.default,
    aten.select_scatter.default,
    aten.diagonal_scatter.default,
    aten.as_strided_scatter.default,
    aten.copy_.default,
)
# By the names of ops, so that those of extensions count too, such as a mixture's grouped products.
_LIBRARY_WORK = {
    PRODUCT: re.compile(r"(^|_)((add|addb|b|baddb)?mm|(add)?mv|matmul)(_|$)|^dot$"),
    CONVOLUTION: re.compile("convolution"),
    ATTENTION: re.compile("attention"),
}
LIBRARY_REASONS = tuple(_LIBRARY_WORK)


@dataclass(frozen=True)
class SymbolSource:
    """Where a symbolic size is found at run time: a node's value, or an axis of that."""

    node: Node
    axis: int | None


class Support:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.symbols = symbol_sources(graph)
        self.kinds: dict[Node, str] = {}  # Of the nodes that Polywell takes.
        self.reasons: dict[Node, str] = {}  # For the work that it leaves.
        self._settings = settings
        for node in graph.nodes:
            if node.target is operator.getitem:
                if (kind := self.kinds.get(node.all_input_nodes[0])) is not None:
                    self.kinds[node] = "view" if kind == "view" else "part"
            elif does_work(node) and not control_flow.only_calls_subgraphs(node):
                if reason := self._objection(node):
                    self.reasons[node] = reason
                else:
                    self.kinds[node] = RULES[node.target].kind

    def _objection(self, node: Node) -> str | None:
        target: Any = node.target
        if (rule := RULES.get(target)) is None:
            refusal = operand_objection(node, self.symbols) if target in KEYED else None
            return refusal or why_no_rule(op_name(node))
        reason = self._rule_objection(node)
        if rule.kind in ("product", "attention"):
            is_taken = not reason and products.is_worth_taking(node, self._settings)
            return None if is_taken else why_no_rule(op_name(node))
        if not reason and why_no_rule(op_name(node)) == CONVOLUTION:
            return None if products.is_worth_convolving(node, self._settings) else CONVOLUTION
        return reason

    def _rule_objection(self, node: Node) -> str | None:
        target: Any = node.target
        rule = RULES[target]
        if reason := operand_objection(node, self.symbols, is_view=rule.kind == "view"):
            return reason
        if rule.only_first_result and any(part.args[1] != 0 for part in node.users):
            return "PyTorch's gradient needs what its own kernel records"
        if _names_offset_in_argument(node, self.kinds):
            return "nothing guards the storage offset of an argument"
        if rule.objection is None:
            return None
        return rule.objection(*bind(target, *map_arg((node.args, node.kwargs), value_of)))


def _names_offset_in_argument(node: Node, kinds: dict[Node, str]) -> bool:
    target: Any = node.target
    if (
        not op_name(node).startswith("as_strided")
        or bind(target, node.args, node.kwargs)[-1] is None
    ):
        return False
    base = node.all_input_nodes[0]
    while kinds.get(base) == "view":
        base = base.all_input_nodes[0]
    return base.op == "placeholder"


def does_work(node: Node) -> bool:
    """Whether it is an op on the elements of tensors, and neither on sizes alone nor a check."""
    if not isinstance(node.target, OperatorBase) or op_name(node).startswith(("sym_", "_assert")):
        return bool(node.op == "call_function" and tensors_of(node))
    # What PyTorch's partitioner adds may lack a value.
    return "val" not in node.meta or any(map(tensors_of, (node, *node.all_input_nodes)))


def results_of(node: Node) -> list[torch.Tensor]:
    """Those that Polywell would compute."""
    rule = RULES.get(node.target)
    return tensors_of(node)[: 1 if rule and rule.only_first_result else None]


def operand_objection(
    node: Node, symbols: Mapping[sympy.Symbol, object], is_view: bool = False
) -> str | None:
    """Why Polywell cannot take a node with such operands and results, whatever its op."""
    operands = [each for each in node.all_input_nodes if not metadata.is_symbolic_number(each)]
    if not all(isinstance(value_of(each), torch.Tensor) for each in operands):
        return "an operand is neither a tensor nor a number"
    if node.kwargs.get("generator") is not None:
        return "it has a generator of its own"
    if not (results := results_of(node)):
        return "PyTorch did not trace its result"
    tensors = [*results, *map(value_of, operands)]
    if any(each.device != results[0].device and not is_host_scalar(each) for each in tensors):
        return "its tensors are on different devices"
    if reason := next(filter(None, map(tensor_objection, tensors)), None):
        return reason

    values = tree_leaves(map_arg((node.args, node.kwargs), value_of))
    if any(isinstance(each, complex | torch.SymBool) for each in values):
        return "an operand is a complex number, or a bool computed at run time"
    if any(isinstance(each, torch.SymFloat) for each in values) and not _takes_any_float(node):
        return "a float that is computed at run time decides what it does"
    for each in [size for tensor in tensors for size in tensor.shape] + values:
        if isinstance(each, _SYMBOLIC) and not each.node.expr.free_symbols <= symbols.keys():
            return "a size does not follow from the graph's arguments or results"
    is_dense = None not in map(metadata.memory_order, results)
    if not (is_view or is_dense or _is_only_written_elsewhere(node)):
        return "its result is not dense in memory"
    return None


def _takes_any_float(node: Node) -> bool:
    """Whether the op only calculates with its symbolic floats."""
    target: Any = node.target
    if (rule := RULES.get(target)) is None:
        return False
    operands = bind(target, *map_arg((node.args, node.kwargs), value_of))
    return (rule.kind == "source" or torch.Tag.pointwise in target.tags) and all(
        rule.calculates_with(parameter, results_of(node))
        for parameter, operand in zip(parameters_of(target), operands, strict=True)
        if isinstance(operand, torch.SymFloat)
    )


def is_host_scalar(tensor: torch.Tensor) -> bool:
    """PyTorch lets it stand beside the tensors of any device."""
    return tensor.ndim == 0 and tensor.device.type == "cpu"


def _is_only_written_elsewhere(node: Node) -> bool:
    """Then nothing sees its strides, which after `x[:, a:b] = y` are those of the view."""
    return all(user.target in _WRITES and user.args[0] is not node for user in node.users)


def why_no_rule(name: str) -> str:
    reasons = (reason for reason, pattern in _LIBRARY_WORK.items() if pattern.search(name))
    return next(reasons, "Polywell has no such op")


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
    for node in graph.nodes:
        value = value_of(node)
        sizes = enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]
        for axis, size in sizes:
            if not (isinstance(size, _SYMBOLIC) and size.node.expr.is_Symbol):
                continue
            # A size without an example comes from data, by the op at which it first appears.
            if node.op == "placeholder" or (size.node.hint is None and node.target not in RULES):
                sources.setdefault(size.node.expr, SymbolSource(node, axis))
    return sources
