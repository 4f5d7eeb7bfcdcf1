"""Applies ops by name to the core's tensors, crediting the user's line."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from polywell import _core

_PACKAGE = str(Path(__file__).parent) + "/"

# Where ops come from, for an importer that replays code which ran elsewhere.
source_line: ContextVar[tuple[str, int] | None] = ContextVar("source_line", default=None)


def _is_on_the_way(frame: FrameType) -> bool:
    """Whether it lies between the user's call and the op."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return frame.f_code.co_filename.startswith(_PACKAGE) or package in ("torch", "numpy")


def _callers_line() -> tuple[str, int]:
    caller = sys._getframe()
    while caller.f_back and _is_on_the_way(caller):
        caller = caller.f_back
    return caller.f_code.co_filename, caller.f_lineno


def apply(op: str, /, *args: object, **kwargs: object) -> Any:
    return _core.call(op, list(args), kwargs, *(source_line.get() or _callers_line()))


def place() -> str:
    return "{}:{}".format(*(source_line.get() or _callers_line()))


def refuse(reason: str) -> NoReturn:
    raise _core.Error(f"{place()}: {reason}")


def refuse_array(function: str, array: object) -> NoReturn:
    kind = type(array)
    refuse(
        f"{function} was given a {kind.__module__}.{kind.__name__} that is no argument of the "
        "fusion; pass arrays to it as arguments, or make them with an op such as polywell.zeros"
    )
