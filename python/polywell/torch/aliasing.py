"""Keeps a graph that mutates its arguments from calls whose arguments overlap in a new way.

AOTAutograd compiles for the overlaps of the first call, and Dynamo has no guard on them.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._guards import TracingContext

_Span = tuple[int, int, int]  # The first byte, the byte after the last, the argument's position.
_Overlaps = frozenset[frozenset[tuple[int, int]]]  # Groups of positions and storage offsets.


def guard_overlaps(
    compiled: Callable[..., Any], eager: Callable[..., Any], examples: Sequence[Any]
) -> Callable[..., Any]:
    """Call this right after AOTAutograd has made `compiled`."""
    plain = [k for k, example in enumerate(examples) if _is_plain(example)]
    mutated = _mutated_positions(len(examples)).intersection(plain)
    if not mutated or len(plain) < 2:
        return compiled
    expected = _overlaps(examples, plain, mutated)

    def run(*arguments: Any) -> Any:
        if _overlaps(arguments, plain, mutated) == expected:
            return compiled(*arguments)
        warnings.warn(
            "a mutated argument shares memory with others in another way than when the graph was "
            "compiled, so this call runs in eager PyTorch",
            stacklevel=1,
        )
        return eager(*arguments)

    return run


def _is_plain(value: Any) -> bool:
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_meta or value._is_zerotensor())
        and torch._C._has_storage(value)
    )


def _mutated_positions(count: int) -> set[int]:
    context = TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return set()
    inputs = context.fw_metadata.input_info
    mutated = {k for k, info in enumerate(inputs) if info.mutates_data}
    # Where AOTAutograd has merged or split arguments, its positions are not the caller's.
    return set(range(count)) if mutated and len(inputs) != count else mutated


def _overlaps(arguments: Sequence[Any], positions: list[int], mutated: set[int]) -> _Overlaps:
    # Storages are quicker to measure, and seldom shared.
    storages = [_span_of_storage(arguments[k], k) for k in positions]
    suspects = [k for group in _groups(storages, mutated) for k in group]
    elements = [_span_of_elements(arguments[k], k) for k in suspects if arguments[k].numel()]
    return frozenset(
        frozenset((k, arguments[k].storage_offset()) for k in group)
        for group in _groups(elements, mutated)
    )


def _span_of_storage(tensor: torch.Tensor, position: int) -> _Span:
    storage = tensor.untyped_storage()
    start = storage.data_ptr()
    return start, start + storage.nbytes(), position


def _span_of_elements(tensor: torch.Tensor, position: int) -> _Span:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size(), position


def _groups(spans: list[_Span], mutated: set[int]) -> Iterator[list[int]]:
    """The positions of spans that overlap in a chain, where one of them is mutated."""
    groups: list[list[int]] = []
    reach = 0
    for start, end, position in sorted(spans):
        if start >= reach:
            groups.append([])
        groups[-1].append(position)
        reach = max(reach, end)
    return (group for group in groups if len(group) > 1 and not mutated.isdisjoint(group))
