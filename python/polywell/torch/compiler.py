"""From Dynamo's graph, through AOTAutograd, to a graph that calls Polywell's regions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node

from polywell import _core
from polywell._arrays import device_named
from polywell.torch.decompositions import decompositions
from polywell.torch.partition import Region, partition
from polywell.torch.region import CompiledRegion, op_name
from polywell.torch.report import GraphReport, publish
from polywell.torch.support import Support


def backend(
    module: GraphModule, example_inputs: list[Any], options: dict[str, str] | None = None
) -> Callable[..., Any]:
    """The options {"device": "sim", "arch": "sm_90"} run CUDA kernels on CPU tensors."""
    options = options or {}
    if unknown := sorted(set(options) - {"device", "arch"}):
        raise _core.Error(f"unknown options {unknown}; Polywell takes 'device' and 'arch'")
    if options and options.get("device") != "sim":
        raise _core.Error(
            "the only 'device' is 'sim', and 'arch' needs it; tensors decide the rest"
        )

    return aot_autograd(**aot_settings(options))(module, example_inputs)


def aot_settings(options: dict[str, str]) -> dict[str, Any]:
    def compiler(kind: str) -> Callable[..., Any]:
        return lambda graph, inputs: _compile_graph(graph, kind, options)

    return {
        "fw_compiler": compiler("forward"),
        "bw_compiler": compiler("backward"),
        "inference_compiler": compiler("inference"),
        "decompositions": decompositions(),
        "partition_fn": min_cut_rematerialization_partition,
        "keep_inference_input_mutations": True,
    }


def _compile_graph(module: GraphModule, kind: str, options: dict[str, str]) -> Callable[..., Any]:
    """Takes a functional graph of ATen ops. The result empties its list of arguments."""
    support = Support(module.graph)
    rewriter = _Rewriter(module.graph, support, GraphReport(kind), options)
    for step in partition(module.graph, support, is_backward=kind == "backward"):
        if isinstance(step, Region):
            rewriter.add_region(step)
        else:
            rewriter.add_node(step)
    publish(rewriter.finish_report())
    forward = GraphModule(module, rewriter.graph).forward

    def run(arguments: list[Any]) -> Any:
        return forward(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


class _Rewriter:
    def __init__(
        self, source: Graph, support: Support, report: GraphReport, options: dict[str, str]
    ) -> None:
        self.graph = Graph()
        self._support = support
        self._report = report
        self._options = options
        self._fused: set[Node] = set()

        # With the caller's list emptied, each saved activation is freed after its last use.
        arguments = self.graph.placeholder("arguments")
        self._values = {
            node: self.graph.call_function(operator.getitem, (arguments, k))
            for k, node in enumerate(source.find_nodes(op="placeholder"))
        }
        self.graph.call_method("clear", (arguments,))

    def add_node(self, node: Node) -> None:
        self._values[node] = self.graph.node_copy(node, self._value)

    def add_region(self, region: Region) -> None:
        simulated = self._options and region.device.type == "cpu"
        device = device_named(
            *(("sim", self._options.get("arch", "")) if simulated else (str(region.device),))
        )
        compiled = CompiledRegion(region, self._support, device)
        self._report.regions.append(compiled)
        self._fused.update(region.nodes, region.copies)

        arguments = [self._value(node) for node in region.inputs]
        for source in map(self._support.symbols.__getitem__, compiled.symbols):
            value = self._values[source.argument]
            if source.axis is not None:
                value = self.graph.call_method("size", (value, source.axis))
            arguments.append(value)
        # FX wants a function, to name in the code that it generates.
        function = functools.update_wrapper(lambda *values: compiled(*values), compiled.__call__)
        function.__name__ = function.__qualname__ = compiled.name
        results = self.graph.call_function(function, tuple(arguments))
        for k, node in enumerate(region.outputs):
            self._values[node] = self.graph.call_function(operator.getitem, (results, k))
        for copy in region.copies:
            self._values[copy] = self._values[copy.all_input_nodes[0]]

    def finish_report(self) -> GraphReport:
        for node in self._fused | set(self._values):
            if node.op != "call_function" or node.target is operator.getitem:
                continue
            if node in self._fused:
                self._report.fused[op_name(node)] += 1
            elif node in self._support.reasons:
                self._report.left[op_name(node), self._support.reasons[node]] += 1
            elif node in self._support.kinds:
                self._report.aliased[op_name(node)] += 1
        return self._report

    def _value(self, node: Node) -> Node:
        if node not in self._values:
            assert self._support.kinds[node] == "view"
            self.add_node(node)
        return self._values[node]
