"""A function for each row of the op table. The build writes their type stubs."""

from typing import Any

from polywell import _core
from polywell._tensor import call

__all__: list[str] = []


def _define(name: str, signature: str) -> None:
    def op(*args: Any, **kwargs: Any) -> Any:
        return call(name, *args, **kwargs)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = signature
    globals()[name] = op
    __all__.append(name)


def _define_all() -> None:
    for op in _core.list_ops():
        # Results belong to the arrays' own library, which could not be told of an alias.
        if op.name != "allow_alias":
            for name in (op.name, *op.aliases):
                _define(name, op.signature)
        if op.category == "pointwise":
            _define(f"foreach_{op.name}", f"{op.signature} at each position of the lists.")
            _define(f"foreach_{op.name}_", f"Like foreach_{op.name}, and updates the first list.")


_define_all()
