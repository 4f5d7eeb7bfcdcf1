"""Turns a subscript into a view, and the tensors that are left to index that view's axes."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

from polywell import _core, _tensor
from polywell._op_calls import refuse
from polywell._tracing import this_thread
from polywell._views import View

if TYPE_CHECKING:
    from polywell._tensor import Tensor


def view_at(tensor: Tensor, key: Any) -> tuple[Tensor, list[Tensor | None]]:
    parts = parts_of(key)
    indexed = sum(map(_axes_indexed_by, parts))
    if indexed > tensor.ndim:
        raise IndexError(f"{indexed} indices for a tensor with {tensor.ndim} axes")
    if sum(part is ... for part in parts) > 1:
        raise IndexError("a subscript can have only one ellipsis")
    has_tensors = any(map(_is_advanced, parts))
    indices: list[Tensor | None] = []
    view, axis = tensor, 0
    for part in parts:
        if part is ...:
            axis += tensor.ndim - indexed
        elif part is None:
            view, axis = view.unsqueeze(axis), axis + 1
        elif isinstance(part, slice):
            # A write can be in place only where no view lies between it and its argument.
            if not has_tensors or any(b is not None for b in (part.start, part.stop, part.step)):
                view = _sliced(view, axis, part)
            axis += 1
        elif _is_advanced(part):
            index = _index_of(part, view.shape[axis]) if isinstance(part, list) else part
            indices += [None] * (axis - sum(map(_axes_taken_by, indices))) + [index]
            axis += _axes_indexed_by(part)
        elif isinstance(part, bool):
            raise IndexError("a bool is no index; to add an axis, use None")
        else:
            view = view.select(axis, part)
    if has_tensors and not this_thread.follows_pytorch and _only_numpy_moves(parts, indices):
        return _with_indexed_axes_first(view, indices)
    return view, indices


def parts_of(key: Any) -> list[Any]:
    parts = key if isinstance(key, tuple) else (key,)
    return [list(part) if isinstance(part, tuple | range) else part for part in parts]


def _sliced(tensor: Tensor, axis: int, part: slice) -> Tensor:
    step = 1 if part.step is None else part.step
    if isinstance(step, numbers.Integral) and step == 0:
        refuse("the step of a slice cannot be zero")
    if isinstance(step, numbers.Integral | _core.Size) and step < 0:
        return _sliced_backwards(tensor, axis, part.start, part.stop, -step)
    return tensor.slice(axis, 0 if part.start is None else part.start, part.stop, step)


def _sliced_backwards(tensor: Tensor, axis: int, start: Any, stop: Any, stride: Any) -> Tensor:
    """The same elements in ascending order, then reversed, so that a write stores only those."""
    if any(isinstance(bound, _tensor.Tensor) for bound in (start, stop)):
        refuse("the bounds of a slice must be integers or sizes, not tensors or run-time numbers")
    # Each bound moves up by one. From -1, that is the end of the axis and not 0.
    low = 0 if stop is None else tensor.shape[axis] if stop == -1 else stop + 1
    high = None if start is None or start == -1 else start + 1
    span = tensor.slice(axis, low, high)
    if stride != 1:
        span = span.slice(axis, (span.shape[axis] + stride - 1) % stride, None, stride)
    return span._view(View("flip", [axis], {}, None))


def _index_of(items: list[Any], extent: _core.Size) -> Tensor:
    """A list of bools is known while tracing, so it can select although a mask cannot."""
    if items and all(isinstance(item, bool) for item in items):
        if extent != len(items):
            raise IndexError(f"{len(items)} bools for an axis of size {int(extent)}")
        items = [position for position, is_chosen in enumerate(items) if is_chosen]
    return _tensor.call("tensor", items, dtype=None if items else _core.DType.i64)


def _only_numpy_moves(parts: list[Any], indices: list[Tensor | None]) -> bool:
    """Whether the indexed axes come first only by NumPy's rule, for which integers are arrays."""
    arrays = [k for k, part in enumerate(parts) if _axes_indexed_by(part) and not _is_slice(part)]
    tensors = [k for k, index in enumerate(indices) if index is not None]
    return tensors[0] > 0 and _are_neighbours(tensors) and not _are_neighbours(arrays)


def _with_indexed_axes_first(
    view: Tensor, indices: list[Tensor | None]
) -> tuple[Tensor, list[Tensor | None]]:
    first, end = sum(index is None for index in indices), sum(map(_axes_taken_by, indices))
    order = [*range(first, end), *range(first), *range(end, view.ndim)]
    return view.permute(order), indices[first:]


def _are_neighbours(positions: list[int]) -> bool:
    return positions[-1] - positions[0] == len(positions) - 1


def _is_slice(part: Any) -> bool:
    return isinstance(part, slice)


def _is_mask(part: Any) -> bool:
    return isinstance(part, _tensor.Tensor) and part.dtype is _core.DType.boolean


def _is_advanced(part: Any) -> bool:
    """One integer selects like a number, also if it is a tensor."""
    if isinstance(part, _tensor.Tensor):
        return _is_mask(part) or part.ndim > 0
    return isinstance(part, list)


def _axes_indexed_by(part: Any) -> int:
    return part.ndim if _is_mask(part) else int(part is not None and part is not ...)


def _axes_taken_by(index: Tensor | None) -> int:
    return 1 if index is None else _axes_indexed_by(index)
