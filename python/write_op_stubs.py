"""Writes the type stub of polywell.ops from the op table. The build runs it."""

import sys
from pathlib import Path

import _core


def declaration(name: str, op: _core.OpDescription) -> str:
    parameters = [
        f"{'*' * each.is_variadic}{each.name}: Any" + " = ..." * (each.default_value is not None)
        for each in op.parameters
    ]
    # An op gives a Tensor or a list of them, for some ops depending on the arguments.
    return f'def {name}({", ".join(parameters)}) -> Tensor | Any:\n    """{op.signature}"""\n'


lines = ["from typing import Any\n", "from polywell._tensor import Tensor\n"]
for op in _core.list_ops():
    if op.name != "allow_alias":
        lines += [declaration(name, op) for name in (op.name, *op.aliases)]
    if op.category == "pointwise":
        for name in (f"foreach_{op.name}", f"foreach_{op.name}_"):
            lines.append(f"def {name}(*args: Any, **kwargs: Any) -> list[Tensor]: ...\n")
Path(sys.argv[1]).write_text("\n".join(lines))
