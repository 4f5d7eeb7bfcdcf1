"""Makes each random op a pure function of a key and of its place in the program.

A graph that draws takes one key from PyTorch's generator each time that it runs, before anything
else. Its random ops are numbered before dead code is dropped and before forward is parted from
backward. So the graph for training draws what the graph for inference does, and the generator
advances alike. A PyTorch op makes the key on the device, so all this holds under CUDA graph
capture too.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import Any

import torch
from torch._inductor import config as inductor_config
from torch.fx import Graph, Node

from polywell.torch.lowering import KEYED
from polywell.torch.metadata import tensors_of
from polywell.torch.support import operand_objection, symbol_sources

# Polywell's limits: no op makes more draws than this, and one key serves 32,768.
_DRAWS_PER_OP = 4
_OPS_PER_KEY = 32768 // _DRAWS_PER_OP
_FORWARD_TAGS = ("is_forward", "must_be_in_forward")  # Not all of backward is tagged.
_IS_KEY = "polywell_random_key"


def draw_key(device: torch.device) -> torch.Tensor:
    """A seed and an offset, from the device's default generator."""
    return torch.empty(2, dtype=torch.int64, device=device).random_(-(2**63), None)


def keeping_dead_draws(keep: bool = True) -> contextlib.AbstractContextManager[Any]:
    """FX reads this setting to decide whether an unused random op is dead code."""
    return inductor_config.patch(fallback_random=keep)


def add_keys(graph: Graph, is_joint: bool = False) -> list[Node]:
    """Replaces random ops by their keyed forms. Returns the keys, which are new placeholders.

    In a joint graph, those of backward are left for when that graph is compiled.
    """
    symbols = symbol_sources(graph)
    counts: Counter[torch.device] = Counter()
    keys: dict[tuple[torch.device, int], Node] = {}
    for node in graph.nodes:
        if node.target not in KEYED or operand_objection(node, symbols):
            continue
        if is_joint and node.meta.get("partitioner_tag") not in _FORWARD_TAGS:
            # Made in forward, it would advance the generator where inference does not.
            node.meta["partitioner_tag"] = "must_be_in_backward"
            continue
        result = tensors_of(node)[0]
        turn, place = divmod(counts[result.device], _OPS_PER_KEY)
        counts[result.device] += 1
        if place == 0:
            keys[result.device, turn] = _add_key(graph, result)
        node.target = KEYED[node.target]
        node.args = (keys[result.device, turn], place * _DRAWS_PER_OP, *node.args)
    return list(keys.values())


def _add_key(graph: Graph, on_device_of: torch.Tensor) -> Node:
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        key = graph.placeholder("random_key")
    key.meta.update({"val": on_device_of.new_empty(2, dtype=torch.int64), _IS_KEY: True})
    return key


def keys_of(forward: Graph) -> list[Node]:
    """Those that `add_keys` gave to the joint graph."""
    return [node for node in forward.find_nodes(op="placeholder") if node.meta.get(_IS_KEY)]


def drop_dead_draws(graph: Graph) -> None:
    """Ends what `keeping_dead_draws` began, as parting a joint graph does."""
    graph.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))


def change_of_key() -> None:
    """Stands between draws that cannot share a region, since a launch has one key."""


def mark_changes_of_key(graph: Graph) -> None:
    keyed = set(KEYED.values())
    latest: dict[torch.device, Any] = {}
    for node in graph.nodes:
        if node.target in keyed:
            device, key = tensors_of(node)[0].device, node.args[0]
            if latest.get(device, key) is not key:
                with graph.inserting_before(node):
                    graph.call_function(change_of_key)
            latest[device] = key
