"""On a CPU, PyTorch's `addmm` first fills its result with the bias. A region adds it for free."""

from __future__ import annotations

import torch
from torch.fx import Graph, Node

from polywell.torch.metadata import value_of
from polywell.torch.rules import aten
from polywell.torch.support import Support


def split_off_biases(graph: Graph, support: Support) -> bool:
    """Says whether it changed the graph."""

    def is_only_fused(node: Node) -> bool:
        kinds = ((user, support.kinds.get(user)) for user in node.users)
        return all(is_only_fused(user) if kind == "view" else kind for user, kind in kinds)

    def gains(node: Node) -> bool:
        result = value_of(node)
        # A narrower sum would be rounded twice.
        is_wide = result.dtype in (torch.float32, torch.float64)
        is_left = node in support.reasons and result.device.type == "cpu"
        return is_left and is_wide and not node.kwargs and is_only_fused(node)

    chosen = list(filter(gains, graph.find_nodes(op="call_function", target=aten.addmm.default)))
    for node in chosen:
        bias, *factors = node.args
        with graph.inserting_before(node):
            product = graph.call_function(aten.mm.default, tuple(factors))
        product.meta.update(node.meta)
        node.target, node.args = aten.add.Tensor, (product, bias)
    return bool(chosen)
