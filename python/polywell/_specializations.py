"""The versions of a fused function, one for each value of what it takes as constant."""

from __future__ import annotations

import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from polywell import _core
from polywell._outlines import Other, Parameters, fill, outline_of
from polywell._snapshot import Snapshot
from polywell._tensor import Tensor


class Specialization:
    """The function for one outline of its arguments, and one snapshot of all else that it reads.

    It keeps none of the objects that it was made for, so that a method's `self` can be freed.
    """

    def __init__(self, options: _core.CompileOptions) -> None:
        self.fusion = _core.Fusion(options)
        # The outline of the results, by the number of outputs: `split` may give more or fewer.
        self.results: dict[int, Hashable] = {}

    def trace(
        self, function: Callable[..., Any], parameters: Parameters, handles: list[_core.Tensor]
    ) -> list[_core.Tensor]:
        pairs = zip(handles, parameters.leaves, strict=True)
        arguments = [Tensor(handle, leaf.kind) for handle, leaf in pairs]
        leaves = dict(zip(map(id, arguments), parameters.leaves, strict=True))
        outputs: list[_core.Tensor] = []

        def collect(value: Any) -> Hashable:
            if value is None:
                return None
            if not isinstance(value, Tensor):
                raise _core.Error(f"a fusion returns Tensors, not a {type(value).__name__}")
            if id(value._updates) in leaves:
                return leaves[id(value._updates)]
            if id(value) in leaves and value._contents.is_written:
                return leaves[id(value)]
            outputs.append(value._handle)
            return Other(len(outputs) - 1)

        args, kwargs = fill(parameters.outline, arguments, parameters.constants)
        outline = outline_of(function(*args, **kwargs), collect, lambda key: key)
        if self.results.setdefault(len(outputs), outline) != outline:
            raise _core.Error("the function arranged its results differently when traced before")
        return outputs


# The snapshots of the function's surroundings and of its constants, its arguments' outline, and
# whether they are PyTorch's.
Key = tuple[Snapshot, Snapshot, Hashable, bool]


class Specializations:
    """Those of one function. The one used longest ago makes room."""

    _CAPACITY = 1024
    _SUSPICIOUSLY_MANY = 128

    def __init__(self, options: _core.CompileOptions) -> None:
        self._options = options
        self._by_key: OrderedDict[Key, Specialization] = OrderedDict()
        self._created = 0
        self._dropped_compilations = 0

    def find_or_add(self, key: Key) -> Specialization:
        with _lock:
            if found := self._by_key.get(key):
                self._by_key.move_to_end(key)
                return found
            added = self._by_key[key] = Specialization(self._options)
            if len(self._by_key) > self._CAPACITY:
                self._drop(next(iter(self._by_key)))
            self._created += 1
        if self._created == self._SUSPICIOUSLY_MANY:
            logging.getLogger("polywell").warning(
                f"{self._options.name} has been traced for {self._created} different constants, "
                "attributes or globals; pass a number that changes as an argument"
            )
        return added

    def follow_side_effects(self, before: Key, after: Key) -> None:
        """What a trace itself changes, such as a count of traces, is no reason for another."""
        with _lock:
            for key in [key for key in self._by_key if key[0] == before[0]]:
                moved = after if key == before else (after[0], *key[1:])
                self._by_key.setdefault(moved, self._by_key[key])

    @property
    def compilations(self) -> int:
        with _lock:
            kept = set(self._by_key.values())
            return self._dropped_compilations + sum(each.fusion.compilations for each in kept)

    def _drop(self, key: Key) -> None:
        dropped = self._by_key.pop(key)
        if dropped not in self._by_key.values():
            self._dropped_compilations += dropped.fusion.compilations


_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
