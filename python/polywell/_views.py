"""The ops whose results share memory with their operand, and how to write through them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from polywell import _core
from polywell._op_calls import apply, refuse


@dataclass(frozen=True)
class View:
    """One call of an op, without its first operand: the base."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any]
    piece: int | None  # Which result it is, of an op that gives a list.

    def read(self, base: _core.Tensor) -> _core.Tensor:
        result = self.apply_to(base)
        return result if self.piece is None else result[self.piece]

    def write(self, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
        """The base, with `new` in this view's place."""
        return WRITERS[self.op](self, base, new)

    def apply_to(self, base: _core.Tensor) -> Any:
        return apply(self.op, base, *self.args, **self.kwargs)

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def axis(self, position: int, base: _core.Tensor) -> int:
        return int(self.argument(position, "dim", self.kwargs.get("axis", 0))) % len(base.shape)


def may_share_memory(op: str, operand: _core.Tensor, result: _core.Tensor) -> bool:
    """Whether NumPy or PyTorch would give a view for some layouts, and otherwise a copy."""
    if op == "to":
        return operand.dtype == result.dtype
    return op in ("reshape", "flatten", "contiguous", "flip")


def is_whole_axis(start: Any, end: Any, step: Any) -> bool:
    """Whether a slice is `:` at any size. A write through one would hide a scatter's base."""
    return end is None and all(
        each is None or (isinstance(each, int) and each == usual)
        for each, usual in ((start, 0), (step, 1))
    )


def _replace_range(base: _core.Tensor, axis: int, start: Any, new: _core.Tensor) -> _core.Tensor:
    first = start + base.shape[axis] if start < 0 else start
    return apply("slice_scatter", base, new, axis, first, first + new.shape[axis])


def _write_slice(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    if is_whole_axis(view.argument(1, "start"), view.argument(2, "end"), view.argument(3, "step")):
        return new
    return apply("slice_scatter", base, new, *view.args, **view.kwargs)


def _write_narrow(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    axis, start = view.axis(0, base), view.argument(1, "start")
    if not isinstance(start, _core.Tensor):
        return _replace_range(base, axis, start, new)
    positions = apply("narrow", apply("arange", base.shape[axis]), 0, start, new.shape[axis])
    return apply("index_copy", base, axis, positions, new)


def _write_select(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    index = view.argument(1, "index", view.piece)
    return apply("select_scatter", base, new, view.axis(0, base), index)


def _write_piece(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    axis = view.axis(1, base)
    start = sum(piece.shape[axis] for piece in view.apply_to(base)[: view.piece])
    return _replace_range(base, axis, start, new)


def _write_permuted(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    given = view.argument(0, "dims", [])
    axes = [int(axis) % len(base.shape) for axis in (given if type(given) is list else view.args)]
    return apply("permute", new, [axes.index(axis) for axis in range(len(axes))])


def _write_undone(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    """For a view that is its own inverse."""
    return view.read(new)


def _write_reshaped(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    return apply("reshape", new, base.shape)


def _write_reinterpreted(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    return apply("bitcast", new, base.dtype)


def _write_by_position(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    """Serves any view: applied to the positions of the base's elements, it tells which it shows."""
    flat = apply("flatten", base)
    positions = view.read(apply("reshape", apply("arange", flat.shape[0]), base.shape))
    return apply("reshape", apply("index_put", flat, [positions], new), base.shape)


def _write_windows(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    if view.argument(1, "size") > view.argument(2, "step"):
        refuse("the result of unfold() is read-only where its windows overlap; clone() it first")
    return _write_by_position(view, base, new)


def _write_expanded(view: View, base: _core.Tensor, new: _core.Tensor) -> _core.Tensor:
    refuse(f"the result of {view.op}() is read-only, since its elements repeat; clone() it first")


WRITERS: dict[str, Callable[[View, _core.Tensor, _core.Tensor], _core.Tensor]] = {
    "slice": _write_slice,
    "narrow": _write_narrow,
    "permute": _write_permuted,
    "diagonal": _write_by_position,
    "unfold_copy": _write_windows,
    "bitcast": _write_reinterpreted,
    **dict.fromkeys(["select", "unbind"], _write_select),
    **dict.fromkeys(["split", "split_with_sizes", "chunk"], _write_piece),
    **dict.fromkeys(["transpose", "swapaxes", "flip"], _write_undone),
    **dict.fromkeys(["view", "unflatten", "squeeze", "unsqueeze", "detach"], _write_reshaped),
    **dict.fromkeys(["expand", "broadcast_to"], _write_expanded),
}

# The other three are views only as `x[::-1]`, `x.unfold(...)` and `x.view(dtype)`.
VIEW_OPS = WRITERS.keys() - {"flip", "unfold_copy", "bitcast"}
