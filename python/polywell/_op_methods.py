"""A method for each row of the op table. The build writes their docstrings and type stubs."""

from typing import Any

from polywell._op_table import METHOD_DOCSTRINGS, OPS


class OpMethods:
    """The base of Tensor, which supplies `_apply` and `_apply_in_place`."""


def _define(name: str, docstring: str) -> None:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if name in OPS:
            return self._apply(name, *args, **kwargs)
        return self._apply_in_place(name.removesuffix("_"), *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"Tensor.{name}"
    method.__doc__ = docstring
    setattr(OpMethods, name, method)


for _name, _docstring in METHOD_DOCSTRINGS.items():
    _define(_name, _docstring)
