"""A function for each row of the op table. The build writes their docstrings and type stubs."""

from typing import Any

from polywell._op_table import FUNCTION_DOCSTRINGS
from polywell._tensor import call

__all__: list[str] = []


def _define(name: str, docstring: str) -> None:
    def op(*args: Any, **kwargs: Any) -> Any:
        return call(name, *args, **kwargs)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = docstring
    globals()[name] = op
    __all__.append(name)


for _name, _docstring in FUNCTION_DOCSTRINGS.items():
    _define(_name, _docstring)
