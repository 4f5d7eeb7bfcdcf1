"""What a traced tensor holds now, given the writes in place to it, its base and their views.

A graph has no writes, only values. So a write to a view makes a new value of the base, and the
other views are taken from that value when they are next read:

    v = p[1:]       v = slice(p, 1)
    w = p.T         w = permute(p)
    v += 1          p2 = slice_scatter(p, v + 1, 0, 1)
    return w        permute(p2)
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from polywell import _core
from polywell._op_calls import apply, place, refuse
from polywell._views import View


class Kind(enum.IntEnum):
    ARRAY = enum.auto()
    ARGUMENT = enum.auto()  # An array whose writes reach the caller.
    IMMUTABLE = enum.auto()  # Such as a number, for which `+=` makes a new value.
    ELEMENT = enum.auto()  # NumPy's `+=` makes a new value, and PyTorch's `add_` writes it.

    @staticmethod
    def of_result(handle: _core.Tensor) -> Kind:
        return Kind.ARRAY if handle.shape else Kind.ELEMENT


@dataclass
class _Family:
    """Bases that may be one array or copies, since an op such as `reshape` made one of another."""

    has_argument: bool
    writes: list[str] = field(default_factory=list)  # Their places in the source.


@dataclass
class _Memory:
    """What a base shares with its views."""

    kind: Kind
    family: _Family
    known_writes: int  # Of the family's. Any later one went to a relative.
    linked_by: str = ""  # The op that last put a relative in doubt.


class Contents:
    def __init__(self, handle: _core.Tensor, memory: _Memory) -> None:
        self._handle = handle
        self._memory = memory
        self._as_of = memory.known_writes
        self._source: tuple[Contents, View] | None = None

    @staticmethod
    def of_base(handle: _core.Tensor, kind: Kind) -> Contents:
        return Contents(handle, _Memory(kind, _Family(kind is Kind.ARGUMENT), 0))

    def of_view(self, handle: _core.Tensor, view: View) -> Contents:
        contents = Contents(handle, self._memory)
        contents._source = self, view
        return contents

    def of_view_or_copy(self, handle: _core.Tensor, op: str) -> Contents:
        memory = self._memory
        if memory.kind in (Kind.IMMUTABLE, Kind.ELEMENT):
            return Contents.of_base(handle, Kind.of_result(handle))
        memory.linked_by = op
        return Contents(handle, _Memory(Kind.ARRAY, memory.family, memory.known_writes, op))

    @property
    def kind(self) -> Kind:
        return self._memory.kind

    @property
    def is_written(self) -> bool:
        return self._memory.known_writes > 0

    @property
    def last_read(self) -> _core.Tensor:
        """Good for its dtype and shape, which no write changes."""
        return self._handle

    def read(self) -> _core.Tensor:
        memory = self._memory
        if doubts := memory.family.writes[memory.known_writes :]:
            refuse(f"the write at {doubts[0]} may or may not reach this tensor: {self._advice()}")
        outdated = []
        contents = self
        while contents._source and contents._as_of != memory.known_writes:
            outdated.append((contents, *contents._source))
            contents = contents._source[0]
        for contents, base, view in reversed(outdated):
            contents._handle, contents._as_of = view.read(base._handle), memory.known_writes
        return self._handle

    def write(self, new: _core.Tensor) -> None:
        """`new` has this tensor's dtype and shape."""
        memory = self._memory
        if memory.kind is Kind.IMMUTABLE:
            refuse("this is a number or an immutable array, and cannot be written in place")
        if memory.family.has_argument and memory.kind is not Kind.ARGUMENT:
            refuse(f"this write may or may not reach an argument: {self._advice()}")
        self.read()
        contents = self
        while contents._source:
            contents, view = contents._source
            new = view.write(contents._handle, new)
        is_argument = memory.kind is Kind.ARGUMENT
        contents._handle = apply("update", contents._handle, new) if is_argument else new
        memory.family.writes.append(place())
        memory.known_writes += 1

    def _advice(self) -> str:
        return (
            f"{self._memory.linked_by}() gives a view or a copy, depending on the layout or the "
            "library; use view() for a view, or clone() for a copy"
        )
