"""Replays a graph's launches as a CUDA graph, for `mode="reduce-overhead"`.

PyTorch's trees of CUDA graphs do the recording, so outputs live as long as they do with Inductor.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._guards import TracingContext
from torch._inductor.cudagraph_utils import get_placeholder_info
from torch._inductor.utils import get_first_incompatible_cudagraph_node
from torch._ops import HigherOrderOperator
from torch.fx import GraphModule

from polywell.torch import draws
from polywell.torch.metadata import op_name, tensors_of

_Function = Callable[[list[Any]], Any]
_TREES = "torch._inductor.cudagraph_trees"
_log = logging.getLogger("polywell")


@dataclass(frozen=True)
class Capture:
    device_index: int
    kind: str  # As in a GraphReport.
    is_recorded: bool = True  # If not, it is a backward graph that only ends its forward's turn.
    static: tuple[int, ...] = ()  # The arguments that keep their addresses, and are not copied.
    mutated: tuple[int, ...] = ()
    arguments: tuple[Any, ...] = ()  # For PyTorch's messages.

    def wrap(self, function: _Function, examples: list[Any]) -> _Function:
        from torch._inductor import cudagraph_trees as trees

        def run_unrecorded(arguments: list[Any]) -> Any:
            if manager := trees.get_manager(self.device_index, create_if_none_exists=False):
                manager.set_to_running_backward()
            return function(arguments)

        if not self.is_recorded:
            return run_unrecorded
        return trees.cudagraphify_impl(
            function,
            examples,
            self.static,
            device_index=self.device_index,
            is_backward=self.kind == "backward",
            is_inference=self.kind == "inference",
            placeholders=self.arguments,
            mutated_input_idxs=self.mutated,
        )


def capture_for(module: GraphModule, kind: str, forward: Capture | None) -> Capture | None:
    """`forward` is that of a backward graph's forward, without which neither is recorded."""
    nodes = [node for each in module.modules() for node in each.graph.nodes]
    devices = {tensor.device for node in nodes for tensor in tensors_of(node)}
    if not any(each.type == "cuda" for each in devices) or (kind == "backward" and not forward):
        return None
    if reason := _objection(module, devices):
        _log.warning("the %s graph runs without a CUDA graph: %s", kind, reason)
        return forward and Capture(forward.device_index, kind, is_recorded=False)

    keys = draws.keys_of(module.graph) if kind == "forward" else []
    placeholders = module.graph.find_nodes(op="placeholder")
    given = [node for node in placeholders if node not in keys]
    if kind == "backward":
        static = [k for k, node in enumerate(given) if not node.name.startswith("tangents")]
    else:
        static = TracingContext.get().fw_metadata.static_input_indices
    copies = module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    written = {copy.args[0] for copy in copies}
    described = dict(zip(placeholders, get_placeholder_info(module.graph), strict=True))
    return Capture(
        devices.pop().index,
        kind,
        static=tuple(static),
        mutated=tuple(k for k, node in enumerate(given) if node in written),
        arguments=tuple(described[node] for node in given),
    )


def _objection(module: GraphModule, devices: set[torch.device]) -> str | None:
    if len(devices) > 1:
        return f"its tensors are on {' and '.join(sorted(map(str, devices)))}"
    for each in module.modules():
        if node := get_first_incompatible_cudagraph_node(each):
            return f"{op_name(node)} cannot be captured"
        for node in each.graph.nodes:
            is_higher_order = isinstance(node.target, HigherOrderOperator)
            if is_higher_order and op_name(node).startswith(("cond", "while_loop")):
                return f"{op_name(node)} decides on the host"
    return None


def reset() -> None:
    if trees := sys.modules.get(_TREES):
        trees.reset_cudagraph_trees()
