"""Groups the nodes that Polywell takes into regions, between those that PyTorch keeps.

PyTorch's nodes keep their order, and are numbered from 1. Gap g lies after node g. All that is
placed in one gap on one device is a region, which Polywell's own planner then cuts into kernels.
Views belong to no gap: a region that reads one traces it, and for any other reader PyTorch makes
it from its base, which takes no kernel and gives exactly the aliasing that autograd expects.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from polywell.torch.draws import change_of_key
from polywell.torch.metadata import is_symbolic_number, memory_order, tensors_of, value_of
from polywell.torch.support import Support, tensor_objection

# A view that takes more ops than this to trace is traced by one region only. Otherwise each step of
# a recurrence would trace the whole `unbind` of a sequence, or all the slices before its own.
_MOST_OPS_TO_RETRACE = 32


@dataclass
class Region:
    device: torch.device
    nodes: list[Node]  # In the graph's order, with the views and sources that they read.
    inputs: list[Node]
    outputs: list[Node]
    copies: list[Node] = field(default_factory=list)  # Of values into the graph's arguments.
    key: Node | None = None  # Of its random ops.
    # Values that later steps read from the arguments that they update, and so are no outputs.
    held_by: dict[Node, Node] = field(default_factory=dict)

    def host_scalars(self) -> list[Node]:
        """The inputs that lie on a CPU beside a GPU's, and are passed as numbers."""
        return [node for node in self.inputs if value_of(node).device != self.device]


def partition(graph: Graph, support: Support, purpose: str) -> list[Node | Region]:
    """The steps to run, in order. No view is among them. `purpose` is a GraphReport's kind."""
    return _Partitioner(graph, support, purpose).steps()


def _is_barrier(node: Node) -> bool:
    """Whether none of Polywell's nodes may move past it."""
    schema = getattr(node.target, "_schema", None)
    is_marked = node.target in (change_of_key, torch.ops.aten._assert_scalar.default)
    return is_marked or (schema is not None and bool(schema.is_mutable))


def _device_of(node: Node) -> torch.device:
    value = value_of(node)
    return (value[0] if isinstance(value, list | tuple) else value).device


def _may_alias(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is None or any(result.alias_info for result in schema.returns)


class _Partitioner:
    def __init__(self, graph: Graph, support: Support, purpose: str) -> None:
        self.is_inference = purpose == "inference"
        self.kinds = support.kinds
        self.order = {node: k for k, node in enumerate(graph.nodes)}
        self.nodes = [node for node in graph.nodes if self.kinds.get(node) != "view"]
        self.kept = [n for n in self.nodes if n not in self.kinds and n.op != "placeholder"]
        self.number = {node: k + 1 for k, node in enumerate(self.kept)}
        # A size that depends on data is known only after the node that finds it.
        sources = {source.node for source in support.symbols.values()}
        self.barriers = {node for node in self.kept if _is_barrier(node) or node in sources}
        self._look_through_views(graph)
        self.traced_views: set[Node] = set()  # The costly ones that some region has traced.
        self.gap: dict[Node, int] = {}
        self._place(self._earliest_gaps(), is_backward=purpose == "backward")

    def _look_through_views(self, graph: Graph) -> None:
        self.base: dict[Node, Node] = {}
        self.ops_to_trace: dict[Node, int] = {}  # From a view's base to the view.
        self.producers: dict[Node, list[Node]] = {}
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            operands = [each for each in node.all_input_nodes if not is_symbolic_number(each)]
            bases = [self.base.get(each, each) for each in operands]
            if self.kinds.get(node) == "view":
                self.base[node] = bases[0]
                before = self.ops_to_trace.get(operands[0], 0)
                self.ops_to_trace[node] = before + len(tensors_of(node))
            else:
                self.producers[node] = bases
                for base in bases:
                    self.readers[base].append(node)

    def _deadline(self, reader: Node) -> int:
        return self.gap[reader] if reader in self.kinds else self.number[reader] - 1

    def _turn(self, node: Node) -> tuple[int, bool]:
        """Within a gap the CPU's region runs first, since a GPU's may read its scalars."""
        return self.gap[node], _device_of(node).type != "cpu"

    def _earliest_gaps(self) -> dict[Node, int]:
        earliest: dict[Node, int] = {}
        last_barrier = 0
        for node in self.nodes:
            if node in self.kinds:
                earliest[node] = max([last_barrier, *(earliest[p] for p in self.producers[node])])
            else:
                earliest[node] = self.number.get(node, 0)
                last_barrier = earliest[node] if node in self.barriers else last_barrier
        return earliest

    def _place(self, earliest: dict[Node, int], is_backward: bool) -> None:
        limit = len(self.kept) - 1
        for node in reversed(self.nodes):
            if node not in self.kinds:
                limit = self.number[node] - 1 if node in self.barriers else limit
                continue
            readers = self.readers[node]
            latest = min([limit, *map(self._deadline, readers)])
            # A weight's cast, or what backward recomputes, would only hold memory if made early.
            waits = earliest[node] == 0 and (
                is_backward or not any(each in self.kinds for each in self.producers[node])
            )
            if self.kinds[node] in ("reduction", "product", "attention") and not waits:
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
        if (old.device, old.dtype) != (new.device, new.dtype) or tensor_objection(old):
            return False
        return all(
            self._turn(reader) <= self._turn(source)
            if reader in self.kinds
            else self.number[reader] <= self.gap[source] and not _may_alias(reader)
            for reader in self.readers[argument]
            if reader is not copy
        )

    def _can_stand_in(self, copy: Node) -> bool:
        """Whether the argument of an absorbed `copy_` can serve those who read its source.

        That spares a copy of all of a KV cache for the attention that follows a write to it.
        """
        argument, source = copy.all_input_nodes
        # What is saved for backward must not change with the argument's next write.
        may_be_saved = not self.is_inference and any(
            reader is not copy and reader not in self.kinds and _may_alias(reader)
            for reader in self.readers[source]
        )
        orders = [memory_order(value_of(each)) for each in (argument, source)]
        return orders[0] == orders[1] and not may_be_saved

    def _is_free(self, node: Node) -> bool:
        return self.kinds.get(node) == "source" and not self.producers[node]

    def _is_traced_by_reader(self, node: Node, device: torch.device, updated: set[Node]) -> bool:
        """Whether a region that reads the node computes it, and does not take it as an input."""
        if node not in self.base:
            return self._is_free(node)
        if _device_of(node) != device:
            return self._is_free(self.base[node])
        return (
            node.args[0] not in self.traced_views
            or not isinstance(value_of(node), torch.Tensor)
            or self.base[node] in updated  # An input may not overlap one that is written.
            or self._is_free(self.base[node])
        )

    def _region(self, device: torch.device, members: list[Node], copies: list[Node]) -> Region:
        inside = set(members)
        updated = {copy.all_input_nodes[0] for copy in copies}
        inputs = set(updated)
        key = next((n.all_input_nodes[0] for n in members if self.kinds[n] == "random"), None)
        pending = list(members)
        while pending:
            for operand in pending.pop().all_input_nodes:
                if operand in inside or operand is key or is_symbolic_number(operand):
                    continue
                if self._is_traced_by_reader(operand, device, updated):
                    inside.add(operand)
                    pending.append(operand)
                else:
                    inputs.add(operand)
        self.traced_views.update(
            node for node in inside if self.ops_to_trace.get(node, 0) > _MOST_OPS_TO_RETRACE
        )
        served = inside.union(copies)

        def is_needed_outside(node: Node) -> bool:
            return any(
                reader not in served and not (reader in self.kinds and self._is_free(node))
                for reader in self.readers[node]
            )

        in_order = self.order.__getitem__
        pairs = (copy.all_input_nodes for copy in copies if self._can_stand_in(copy))
        held_by = {source: argument for argument, source in pairs}
        outputs = [node for node in members if node not in held_by and is_needed_outside(node)]
        nodes, operands = sorted(inside, key=in_order), sorted(inputs, key=in_order)
        return Region(device, nodes, operands, outputs, copies, key, held_by)

    def steps(self) -> list[Node | Region]:
        members: dict[int, dict[torch.device, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for node in self.nodes:
            if node in self.gap:
                members[self.gap[node]][_device_of(node)].append(node)
        absorbed = set(filter(self._can_absorb, self.kept))
        copies: dict[tuple[int, torch.device], list[Node]] = defaultdict(list)
        for copy in sorted(absorbed, key=self.order.__getitem__):
            argument, source = copy.all_input_nodes
            copies[self.gap[source], _device_of(argument)].append(copy)

        steps: list[Node | Region] = []
        for gap, node in enumerate(self.kept):
            for device, group in sorted(members[gap].items(), key=lambda x: self._turn(x[1][0])):
                region = self._region(device, group, copies[gap, device])
                if region.outputs or region.copies:
                    steps.append(region)
            if node not in absorbed:
                steps.append(node)
        return steps
