"""Groups the nodes that Polywell takes into regions, between those that PyTorch keeps.

PyTorch's nodes keep their order, and are numbered from 1. Gap g lies after node g. All that is
placed in one gap on one device is a region, which Polywell's own planner then cuts into kernels.
Views belong to no gap: a region that reads one traces it, and for any other reader PyTorch makes
it from its base, which takes no kernel and gives exactly the aliasing that autograd expects.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from polywell.torch.metadata import is_symbolic_number, tensors_of
from polywell.torch.support import Support


@dataclass
class Region:
    device: torch.device
    nodes: list[Node]  # In the graph's order, with the views and sources that they read.
    inputs: list[Node]
    outputs: list[Node]
    copies: list[Node] = field(default_factory=list)  # Of values into the graph's arguments.


def partition(graph: Graph, support: Support, is_backward: bool) -> list[Node | Region]:
    """The steps to run, in order. No view is among them."""
    return _Partitioner(graph, support, is_backward).steps()


def _mutates(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and bool(schema.is_mutable)


def _may_alias(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is None or any(result.alias_info for result in schema.returns)


class _Partitioner:
    def __init__(self, graph: Graph, support: Support, is_backward: bool) -> None:
        self.kinds = support.kinds
        self.order = {node: k for k, node in enumerate(graph.nodes)}
        self.nodes = [node for node in graph.nodes if self.kinds.get(node) != "view"]
        self.kept = [n for n in self.nodes if n not in self.kinds and n.op != "placeholder"]
        self.number = {node: k + 1 for k, node in enumerate(self.kept)}
        self.gap: dict[Node, int] = {}
        self._place(self._earliest_gaps(), is_backward)

    def _producers(self, node: Node) -> Iterator[Node]:
        for operand in node.all_input_nodes:
            if self.kinds.get(operand) == "view":
                yield from self._producers(operand)
            elif not is_symbolic_number(operand):
                yield operand

    def _readers(self, node: Node) -> Iterator[Node]:
        for user in node.users:
            yield from self._readers(user) if self.kinds.get(user) == "view" else [user]

    def _deadline(self, reader: Node) -> int:
        return self.gap[reader] if reader in self.kinds else self.number[reader] - 1

    def _earliest_gaps(self) -> dict[Node, int]:
        earliest: dict[Node, int] = {}
        last_mutation = 0
        for node in self.nodes:
            if node in self.kinds:
                earliest[node] = max([last_mutation, *(earliest[p] for p in self._producers(node))])
            else:
                earliest[node] = self.number.get(node, 0)
                last_mutation = earliest[node] if _mutates(node) else last_mutation
        return earliest

    def _place(self, earliest: dict[Node, int], is_backward: bool) -> None:
        limit = len(self.kept) - 1
        for node in reversed(self.nodes):
            if node not in self.kinds:
                limit = self.number[node] - 1 if _mutates(node) else limit
                continue
            readers = list(self._readers(node))
            latest = min([limit, *map(self._deadline, readers)])
            # A weight's cast, or what backward recomputes, would only hold memory if made early.
            waits = earliest[node] == 0 and (
                is_backward or not any(each in self.kinds for each in self._producers(node))
            )
            if self.kinds[node] == "reduction" and not waits:
                late = False  # Its result is cheaper to keep than its operand.
            elif any(self.gap.get(reader) == latest for reader in readers):
                late = True
            else:
                late = waits and any(reader.op != "output" for reader in readers)
            self.gap[node] = latest if late else earliest[node]
        for node in self.nodes:
            if self.kinds.get(node) == "part":
                self.gap[node] = self.gap[node.all_input_nodes[0]]

    def _can_absorb(self, copy: Node) -> bool:
        """Whether the region that computes a `copy_`'s source may write the argument itself."""
        if copy.target is not torch.ops.aten.copy_.default:
            return False
        argument, source = copy.args[:2]
        if not (isinstance(argument, Node) and argument.op == "placeholder" and source in self.gap):
            return False
        old, new = tensors_of(argument)[0], tensors_of(source)[0]
        return (old.device, old.dtype) == (new.device, new.dtype) and all(
            self._deadline(reader) <= self.gap[source]
            if reader in self.kinds
            else self.number[reader] <= self.gap[source] and not _may_alias(reader)
            for reader in self._readers(argument)
            if reader is not copy
        )

    def _region(self, device: torch.device, members: list[Node], copies: list[Node]) -> Region:
        inside = set(members)
        inputs: dict[Node, None] = {copy.all_input_nodes[0]: None for copy in copies}
        pending = list(members)
        while pending:
            for operand in pending.pop().all_input_nodes:
                if operand in inside or is_symbolic_number(operand):
                    continue
                if self.kinds.get(operand) == "view" or self._is_free(operand):
                    inside.add(operand)
                    pending.append(operand)
                else:
                    inputs[operand] = None

        def is_needed_outside(node: Node) -> bool:
            return any(
                reader not in inside
                and reader not in copies
                and not (reader in self.kinds and self._is_free(node))
                for reader in self._readers(node)
            )

        in_order = self.order.__getitem__
        outputs = list(filter(is_needed_outside, members))
        return Region(
            device, sorted(inside, key=in_order), sorted(inputs, key=in_order), outputs, copies
        )

    def _is_free(self, node: Node) -> bool:
        return self.kinds.get(node) == "source" and not any(self._producers(node))

    def steps(self) -> list[Node | Region]:
        members: dict[int, dict[torch.device, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for node in self.nodes:
            if node in self.gap:
                members[self.gap[node]][tensors_of(node)[0].device].append(node)
        absorbed = {node: node.args[1] for node in self.kept if self._can_absorb(node)}

        steps: list[Node | Region] = []
        for gap, node in enumerate(self.kept):
            for device, group in members[gap].items():
                copies = [copy for copy, source in absorbed.items() if source in group]
                region = self._region(device, group, copies)
                if region.outputs or region.copies:
                    steps.append(region)
            if node not in absorbed:
                steps.append(node)
        return steps
