"""Turns a functional graph of ATen ops into a Program, and fills in its report."""

from __future__ import annotations

import copy
import operator
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node

from polywell.torch import control_flow, draws, metadata, shortcuts
from polywell.torch.biases import split_off_biases
from polywell.torch.metadata import op_name
from polywell.torch.partition import Region, partition
from polywell.torch.program import Formula, Program
from polywell.torch.recipe import Recipe
from polywell.torch.region import CompiledRegion
from polywell.torch.report import GraphReport
from polywell.torch.settings import Settings
from polywell.torch.support import Support, does_work
from polywell.torch.tensors import materialized


def rewrite(
    module: GraphModule, report: GraphReport, settings: Settings, is_subgraph: bool = False
) -> Program:
    graph = copy.deepcopy(module.graph)  # AOTAutograd may use its own again.
    has_keys = report.kind == "forward" and not is_subgraph
    keys = draws.keys_of(graph) if has_keys else draws.add_keys(graph)
    if report.kind == "inference":
        draws.drop_dead_draws(graph)
    draws.mark_changes_of_key(graph)
    support = Support(graph, settings)
    if settings.chooses_products and split_off_biases(graph, support):
        support = Support(graph, settings)
    rewriter = _Rewriter(module, support, report, settings)
    rewriter.add_arguments(graph, keys, is_subgraph)
    for step in partition(graph, support, report.kind):
        if isinstance(step, Region):
            rewriter.add_region(step)
        else:
            rewriter.add_node(step)
    return rewriter.finish()


class _Rewriter:
    def __init__(
        self, module: GraphModule, support: Support, report: GraphReport, settings: Settings
    ) -> None:
        self._module = module
        self._support = support
        self._report = report
        self._settings = settings
        self._graph = Graph()
        self._attributes: dict[str, Any] = {}
        self._values: dict[Node, Any] = {}
        self._fused: set[Node] = set()
        self._skipped: set[Node] = set()  # Views that were made as part of a later one.
        self._as_traced: set[Node] = set()  # Tensors that are sure to have their traced strides.

    def add_arguments(self, source: Graph, keys: list[Node], is_subgraph: bool) -> None:
        call = self._graph.call_function
        # With the caller's list emptied, each saved activation is freed after its last use.
        arguments = self._graph.placeholder("arguments")
        given = [node for node in source.find_nodes(op="placeholder") if node not in keys]
        for k, node in enumerate(given):
            self._values[node] = call(operator.getitem, (arguments, k))
        self._graph.call_method("clear", (arguments,))
        if not is_subgraph and shortcuts.are_arguments_guarded():
            is_backward = self._report.kind == "backward"  # What forward saves has no guard.
            self._as_traced.update(x for x in given if not is_backward or "primals" in x.name)
        for node in filter(_is_plain_gradient, given):
            self._values[node] = call(materialized, (self._values[node],))
        for key in keys:
            self._values[key] = call(draws.draw_key, (metadata.value_of(key).device,))

    def add_node(self, node: Node) -> None:
        operand = self._read_only if shortcuts.only_reads(node) else self._value
        self._values[node] = added = self._graph.node_copy(node, operand)
        added.type = None
        if node.op == "get_attr":
            added.target = self._add_attribute(node)
        elif control_flow.only_calls_subgraphs(node):
            added.target = control_flow.function_for(node)
        elif node.op == "call_function":
            shortcuts.shorten(added)
        if node.target in shortcuts.PRODUCTS:
            self._as_traced.add(node)

    def add_region(self, region: Region) -> None:
        recipe = Recipe(region, self._support)
        name = f"{recipe.name}_{len(self._report.regions)}"
        self._attributes[name] = CompiledRegion(recipe, self._settings)
        self._report.regions.append(self._attributes[name])
        self._fused.update(region.nodes, region.copies)

        numbers = region.host_scalars()
        arguments = [
            self._graph.call_method("item", (value,)) if node in numbers else value
            for node, value in zip(region.inputs, map(self._value, region.inputs), strict=True)
        ]
        arguments += map(self._number, recipe.integers.needed)
        arguments += [self._value(region.key)] if region.key else []
        results = self._graph.call_module(name, tuple(arguments))
        for k, node in enumerate(region.outputs):
            self._values[node] = self._graph.call_function(operator.getitem, (results, k))
            if metadata.memory_order(metadata.value_of(node)) is not None:
                self._as_traced.add(node)
        for node in region.copies:
            self._values[node] = self._values[node.all_input_nodes[0]]
        for node, argument in region.held_by.items():
            self._values[node] = self._values[argument]

    def finish(self) -> Program:
        for node in self._fused | self._skipped | set(self._values):
            if node.op != "call_function" or node.target is operator.getitem:
                continue
            if node in self._fused:
                self._report.fused[op_name(node)] += 1
            elif node in self._support.reasons:
                self._report.left[op_name(node), self._support.reasons[node]] += 1
            elif node in self._support.kinds:
                self._report.aliased[op_name(node)] += 1
            elif op_name(node) == "_assert_async":
                self._report.checks += 1
        return Program(self._graph, self._attributes)

    def _add_attribute(self, node: Node) -> str:
        attribute = operator.attrgetter(str(node.target))(self._module)
        is_subgraph = isinstance(attribute, GraphModule)
        is_compiled = is_subgraph and all(map(control_flow.only_calls_subgraphs, node.users))
        name = "compiled_" * is_compiled + str(node.target).replace(".", "_")
        if name in self._attributes:
            return name
        if is_compiled:
            attribute = rewrite(attribute, self._report, self._settings, is_subgraph=True)
        elif is_subgraph:
            self._count_as_left(attribute, next(iter(node.users), node))
        self._attributes[name] = attribute
        return name

    def _count_as_left(self, subgraph: GraphModule, user: Node) -> None:
        why = self._support.reasons.get(user)
        reason = why if why == "attention" else f"it is inside {op_name(user)}"
        for module in subgraph.modules():
            for node in filter(does_work, module.graph.nodes):
                if node.target is not operator.getitem:
                    self._report.left[op_name(node), reason] += 1

    def _missing_views(self, node: Node) -> tuple[Node, list[Node]]:
        """The nearest value that exists, and the views from there to the node."""
        views = []
        while node not in self._values:
            assert self._support.kinds[node] == "view"
            views.append(node)
            node = node.all_input_nodes[0]
        return node, views[::-1]

    def _value(self, node: Node) -> Node:
        """PyTorch makes a view from its base when it is first needed."""
        for view in self._missing_views(node)[1]:
            self.add_node(view)
        return self._values[node]

    def _read_only(self, node: Node) -> Node:
        base, views = self._missing_views(node)
        if not views or base not in self._as_traced:
            return self._value(node)
        if made := shortcuts.reinterpreted(self._graph, self._values[base], base, node):
            self._skipped.update(views)
        return made or self._value(node)

    def _number(self, expression: sympy.Expr) -> Node:
        if expression.is_Symbol:
            source = self._support.symbols[expression]
            value = self._values[source.node]
            is_size = source.axis is not None
            return self._graph.call_method("size", (value, source.axis)) if is_size else value
        name = f"formula_{len(self._attributes)}"
        self._attributes[name] = formula = Formula(expression)
        return self._graph.call_module(name, tuple(map(self._number, formula.symbols)))


def _is_plain_gradient(argument: Node) -> bool:
    """Whether it was traced without lazy flags. No guard keeps a real gradient from having them."""
    value = metadata.value_of(argument)
    return (
        argument.name.startswith("tangents")
        and isinstance(value, torch.Tensor)
        and not (value.is_neg() or value.is_conj())
    )
