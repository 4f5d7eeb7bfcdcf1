"""Writes the docstrings and type stubs of the ops' functions and methods. The build runs it.

write_op_stubs.py FOLDER, with `_core` on the path.
"""

import json
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import _core

from op_sentences import sentence_of

IMPORTS = """from typing import Any, overload

from polywell._results import ValuesAndIndices
from polywell._tensor import Tensor
"""
NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
IN_PLACE_CATEGORIES = {"pointwise", "scatter"}
ALSO_IN_PLACE = {"tril", "triu", "cumsum", "cumprod", "addmm", "baddbmm", "dropout"}
NEVER_IN_PLACE = {"cast", "bitcast", "clone", "detach", "where"}


@dataclass(frozen=True)
class Declaration:
    name: str
    docstring: str
    overloads: list[tuple[list[str], str]]  # The parameters and the result.

    def stub(self) -> str:
        docstring = textwrap.indent(f'"""{self.docstring}\n"""', "    ")
        decorator = "@overload\n" * (len(self.overloads) > 1)
        return "".join(
            f"{decorator}def {self.name}({', '.join(parameters)}) -> {result}:\n{docstring}\n"
            for parameters, result in self.overloads
        )


def parameters_of(op: _core.OpDescription) -> list[str]:
    parameters = [
        f"{'*' * each.is_variadic}{each.name}: Any" + " = ..." * (each.default_value is not None)
        for each in op.parameters
    ]
    optional = [each.name for each in op.parameters if each.default_value is not None]
    return parameters + [
        f"{NUMPY_KEYWORDS[name]}: Any = ..." for name in optional if name in NUMPY_KEYWORDS
    ]


def overloads_of(op: _core.OpDescription) -> list[tuple[list[str], str]]:
    parameters = parameters_of(op)
    if op.name in ("max", "min"):
        along_axis = [parameters[0], "dim: int", "keepdim: Any = ..."]
        return [(parameters[:1], "Tensor"), (along_axis, "ValuesAndIndices"), (parameters, "Any")]
    if op.name in ("sort", "topk", "cummax", "cummin"):
        return [(parameters, "ValuesAndIndices")]
    # An op gives a Tensor or a list of them, for some ops depending on the arguments.
    return [(parameters, "Tensor | Any")]


def docstring_of(name: str, op: _core.OpDescription, sentence: str) -> str:
    paragraph = textwrap.fill(sentence, 92, break_on_hyphens=False)
    return f"{name}{op.signature.removeprefix(op.name)}\n\n{paragraph}"


def functions_of(op: _core.OpDescription) -> Iterator[Declaration]:
    # Results belong to the arrays' own library, which could not be told of an alias.
    if op.name != "allow_alias":
        for name in (op.name, *op.aliases):
            yield Declaration(name, docstring_of(name, op, sentence_of(op)), overloads_of(op))
    if op.category == "pointwise":
        overloads = [(["*args: Any", "**kwargs: Any"], "list[Tensor]")]
        sentence = f"Applies `{op.name}` at each position of the lists"
        for suffix, ending in (("", "."), ("_", ", and updates the first list.")):
            name = f"foreach_{op.name}{suffix}"
            yield Declaration(name, docstring_of(name, op, sentence + ending), overloads)


def methods_of(op: _core.OpDescription) -> Iterator[Declaration]:
    overloads = [(["self", *parameters[1:]], result) for parameters, result in overloads_of(op)]
    has_in_place = op.category in IN_PLACE_CATEGORIES or op.name in ALSO_IN_PLACE
    for name in (op.name, *op.aliases):
        yield Declaration(name, docstring_of(name, op, sentence_of(op)), overloads)
        if has_in_place and op.name not in NEVER_IN_PLACE:
            sentence = f"{sentence_of(op)} It writes the result in place, and returns this tensor."
            docstring = docstring_of(f"{name}_", op, sentence)
            yield Declaration(f"{name}_", docstring, [(overloads[0][0], "Tensor")])


def write_into(folder: Path) -> None:
    functions = [each for op in _core.list_ops() for each in functions_of(op)]
    methods = [each for op in _core.list_ops() for each in methods_of(op)]
    (folder / "ops.pyi").write_text("\n".join([IMPORTS, *(each.stub() for each in functions)]))
    body = textwrap.indent("\n".join(each.stub() for each in methods), "    ")
    (folder / "_op_methods.pyi").write_text(f"{IMPORTS}\nclass OpMethods:\n{body}")
    docstrings = {
        "functions": {each.name: each.docstring for each in functions},
        "methods": {each.name: each.docstring for each in methods},
    }
    (folder / "_op_docstrings.json").write_text(json.dumps(docstrings, indent=0))


if __name__ == "__main__":
    write_into(Path(sys.argv[1]))
