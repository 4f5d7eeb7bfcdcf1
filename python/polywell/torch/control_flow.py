"""The higher-order ops whose subgraphs are compiled, and how they then run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.fx import Node

_Subgraph = Callable[..., Any]


def _cond(holds: Any, if_so: _Subgraph, if_not: _Subgraph, operands: Sequence[Any]) -> Any:
    return (if_so if holds else if_not)(*operands)


def _while_loop(
    goes_on: _Subgraph, body: _Subgraph, carried: Sequence[Any], others: Sequence[Any]
) -> Any:
    state = carried
    while goes_on(*state, *others):
        state = body(*state, *others)
    if state is not carried:
        return state
    # Its results are never its operands.
    return [each.clone() if isinstance(each, torch.Tensor) else each for each in carried]


def _invoke_subgraph(subgraph: _Subgraph, identifier: Any, *operands: Any) -> Any:
    return subgraph(*operands)


# None leaves the op itself to PyTorch, whose dispatch costs little beside a whole loop.
_RUN_BY: dict[str, Callable[..., Any] | None] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "invoke_subgraph": _invoke_subgraph,
    "while_loop_stack_output": None,
    "scan": None,
    "map_impl": None,
}


def only_calls_subgraphs(node: Node) -> bool:
    """Others, such as flex_attention, trace or vectorize theirs, and so need PyTorch's ops."""
    return isinstance(node.target, HigherOrderOperator) and node.target.name() in _RUN_BY


def function_for(node: Node) -> Any:
    """What to call in place of such a node's op."""
    target: Any = node.target
    return target if node.kwargs else _RUN_BY[target.name()] or target
