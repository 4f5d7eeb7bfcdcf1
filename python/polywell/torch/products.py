"""Which matrix products and attention Polywell takes: those for which it would generate a kernel.

Any other it would only pass to a library, which PyTorch does as well.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from polywell import _core
from polywell.torch.metadata import value_of
from polywell.torch.rules import RULES, aten
from polywell.torch.settings import Settings
from polywell.torch.tensors import DTYPES

# What a symbolic size may grow to, while the graph and this choice stay.
_LARGE = 2**14
FEW_ROWS_ON_CPU = 4
_TINY_BATCH = 2**16  # In multiply-adds: about what PyTorch's call costs.
_FEW_TAPS = 9


def is_worth_taking(node: Node, settings: Settings) -> bool:
    is_attention = _kind(node) == "attention"
    operands = [each for each in node.args if isinstance(each, Node)]
    left, right = operands[:2] if is_attention else operands[-2:]
    a, b = value_of(left), value_of(right)
    rows = a.shape[-2] if a.ndim > 1 else 1
    columns = b.shape[-2] if is_attention else b.shape[-1] if b.ndim > 1 else 1
    extents = [math.prod(a.shape[:-2]), rows, columns, a.shape[-1]]
    is_cpu = settings.device_for(a.device).name == "cpu"
    if settings.chooses_products and is_cpu and (is_attention or a.ndim > 2):
        # Small matrices stay in the cache, where PyTorch's kernels calculate faster.
        shortest = min(map(_at_large, [rows] if is_attention else [rows, columns]))
        if shortest > FEW_ROWS_ON_CPU:
            return _at_large(math.prod(extents)) <= _TINY_BATCH
    if settings.chooses_products and is_attention:
        # Nothing predicts PyTorch's own fused attention, so only few queries are a reason.
        extents[2:] = _LARGE, _LARGE
    around = (_is_prepared(left), _is_prepared(right)), _has_consumer(node)
    return all(
        _would_generate(a.dtype, tuple(map(estimate, extents)), *around, settings, a.device)
        for estimate in (_as_now, _at_large)
    )


def is_worth_convolving(node: Node, settings: Settings) -> bool:
    """Of a depthwise one. On a CPU, only few taps along rows beat PyTorch's library."""
    first = int(node.target is aten.convolution_backward.default)
    x, weight = map_arg(node.args[first : first + 2], value_of)
    is_along_rows = _as_now(x.stride(-1)) == 1 or weight.ndim == 3
    strides: Any = node.args[first + 3]
    is_dense_gradient = not first or set(strides) == {1}
    has_few_taps = _at_large(math.prod(weight.shape[2:])) <= _FEW_TAPS
    is_cpu = settings.device_for(x.device).name == "cpu"
    return not is_cpu or (is_along_rows and has_few_taps and is_dense_gradient)


def _as_now(size: int | torch.SymInt) -> int:
    return size if isinstance(size, int) else size.node.hint or _LARGE


def _at_large(size: int | torch.SymInt) -> int:
    return size if isinstance(size, int) else max(_as_now(size), _LARGE)


@functools.cache
def _would_generate(
    dtype: torch.dtype,
    extents: Any,
    has_producer: Any,
    has_consumer: bool,
    settings: Settings,
    home: torch.device,
) -> bool:
    options, device = settings.compile_options("product"), settings.device_for(home)
    return _core.would_generate(DTYPES[dtype], extents, has_producer, has_consumer, options, device)


def _kind(node: Node) -> str | None:
    rule = RULES.get(node.target)
    return rule.kind if rule else None


def _is_prepared(factor: Node) -> bool:
    """Whether a kernel would run only to write it, as for a weight that is cast or dequantized."""
    while _kind(factor) == "view" and len(factor.users) == 1:
        factor = factor.all_input_nodes[0]
    return _kind(factor) == "compute" and len(factor.users) == 1


def _has_consumer(node: Node) -> bool:
    return any(
        _has_consumer(user) if _kind(user) == "view" else _kind(user) in ("compute", "reduction")
        for user in node.users
    )
