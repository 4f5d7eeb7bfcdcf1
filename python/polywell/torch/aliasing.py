"""Keeps a graph that mutates its arguments from calls whose arguments overlap in a new way.

AOTAutograd compiles for the overlaps of the first call, and Dynamo has no guard on them.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch._guards import TracingContext

from polywell.torch.tensors import EXCHANGE

_Span = tuple[int, int, int]  # The first byte, the byte after the last, the argument's position.
_Overlaps = list[list[tuple[int, int]]]  # Groups of positions and storage offsets.

# A graph from the cache has no other way to tell the back end what it mutates.
_noted: ContextVar[list[bool] | None] = ContextVar("mutations", default=None)


def traced_mutations() -> list[bool]:
    """For each argument of the graph that AOTAutograd has just traced."""
    context = TracingContext.try_get()
    traced = context and context.fw_metadata
    return [info.mutates_data for info in traced.input_info] if traced else []


def note_mutations(mutated: list[bool]) -> None:
    if (noted := _noted.get()) is not None and mutated:
        noted[:] = mutated


@contextlib.contextmanager
def noting_mutations() -> Iterator[list[bool]]:
    noted: list[bool] = []
    outer = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(outer)


def all_overlaps(examples: Sequence[Any]) -> _Overlaps:
    plain = [k for k, example in enumerate(examples) if _is_plain(example)]
    return _overlaps(examples, plain, set(plain))


def guard_overlaps(
    compiled: Callable[..., Any],
    eager: Callable[..., Any],
    examples: Sequence[Any],
    is_mutated: list[bool],
) -> Callable[..., Any]:
    plain = [k for k, example in enumerate(examples) if _is_plain(example)]
    # Where AOTAutograd has merged or split arguments, its positions are not the caller's.
    is_rearranged = len(is_mutated) != len(examples)
    mutated = [k for k in plain if (any(is_mutated) if is_rearranged else is_mutated[k])]
    if not mutated or len(plain) < 2:
        return compiled
    expected = _overlaps(examples, plain, set(mutated))

    def run(*arguments: Any) -> Any:
        may_differ = expected or EXCHANGE.may_overlap(arguments, plain, mutated)
        if not may_differ or _overlaps(arguments, plain, set(mutated)) == expected:
            return compiled(*arguments)
        warnings.warn(
            "a mutated argument shares memory with others in another way than when the graph was "
            "compiled, so this call runs in eager PyTorch",
            stacklevel=1,
        )
        return eager(*arguments)

    # `aot_compile` needs this. With all that `functools.wraps` copies, Dynamo may unwrap the guard.
    run.serialize = getattr(compiled, "serialize", None)  # type: ignore[attr-defined]
    return run


def _is_plain(value: Any) -> bool:
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_meta or value._is_zerotensor())
        and torch._C._has_storage(value)
    )


def _overlaps(arguments: Sequence[Any], positions: list[int], mutated: set[int]) -> _Overlaps:
    # Storages are quicker to measure, and seldom shared.
    storages = [_span_of_storage(arguments[k], k) for k in positions]
    suspects = [k for group in _groups(storages, mutated) for k in group]
    elements = [_span_of_elements(arguments[k], k) for k in suspects if arguments[k].numel()]
    return sorted(
        sorted((k, arguments[k].storage_offset()) for k in group)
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
