"""The names that a function's code reads."""

from __future__ import annotations

import dis
import functools
import itertools
from dataclasses import dataclass
from types import CodeType, FrameType

_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME"}
_MEASURES = {"shape", "ndim", "dtype", "device", "size", "dim", "numel"}
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"}


@dataclass(frozen=True)
class Names:
    globals: tuple[str, ...]
    attributes: frozenset[str]
    # The attributes that are read for more than their shape or dtype.
    inspected: frozenset[str]
    # Whether it may read attributes whose names it computes.
    reflects: bool
    imports: tuple[str, ...] = ()  # Without the dots of a relative one.

    def only_measures(self, attribute: str) -> bool:
        return (
            attribute not in self.inspected and attribute in self.attributes and not self.reflects
        )

    def including(self, more: Names) -> Names:
        """With the attributes of other code too. It is `self` if that adds nothing."""
        if (
            more.attributes <= self.attributes
            and more.inspected <= self.inspected
            and more.reflects <= self.reflects
        ):
            return self
        attributes, inspected = self.attributes | more.attributes, self.inspected | more.inspected
        return Names(self.globals, attributes, inspected, self.reflects or more.reflects)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """With those of the functions and comprehensions that it defines."""
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    globals_ = [name for names in inner for name in names.globals]
    attributes = {name for names in inner for name in names.attributes}
    inspected = {name for names in inner for name in names.inspected}
    imports = [name for names in inner for name in names.imports]
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for step, following in itertools.pairwise(steps):
        if step.opname in _GLOBAL_LOADS:
            globals_.append(step.argval)
        elif step.opname == "IMPORT_NAME":
            imports += step.argval, step.argval.partition(".")[0]
        elif step.opname in _ATTRIBUTE_LOADS:
            attributes.add(step.argval)
            if following.opname not in _ATTRIBUTE_LOADS or following.argval not in _MEASURES:
                inspected.add(step.argval)
    # `hasattr` and class patterns have their names as strings.
    constants = [item for c in code.co_consts for item in (c if type(c) is tuple else (c,))]
    quoted = {text for text in constants if type(text) is str and text.isidentifier()}
    return Names(
        tuple(dict.fromkeys(globals_)),
        frozenset(attributes | quoted),
        frozenset(inspected | quoted),
        not _REFLECTION.isdisjoint([*globals_, *attributes]),
        tuple(dict.fromkeys(imports)),
    )


def callee_names(frame: FrameType) -> frozenset[str]:
    """The names that the function which a frame is calling may go by, as in `torch.zeros(...)`."""
    return _callee_names(frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=4096)
def _callee_names(code: CodeType, offset: int) -> frozenset[str]:
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end)}

    def start_of(step: dis.Instruction) -> object:
        """The callee starts where the call does. Python 3.10 knows no columns."""
        return lines[step.offset], getattr(getattr(step, "positions", None), "col_offset", None)

    *before, call = (step for step in dis.get_instructions(code) if step.offset <= offset)
    names = [step.argval for step in before if start_of(step) == start_of(call)]
    return frozenset(name for name in names if isinstance(name, str))
