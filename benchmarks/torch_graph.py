"""A graph file as a PyTorch function.

Graph files are nearly Python, with PyTorch's names, so each statement is respelled and no more:

    y = cast(x * 2, bf16)    ->    v_y = op_cast(v_x * 2, v_bf16)

The prefixes keep values apart from ops, as in the file, and both from Python's keywords.
"""

import ast
import builtins
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from graph_file import Sizes
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch_spellings import IN_PLACE, grad, linear_scan, with_gradients

Inputs = dict[str, Tensor | float]
# Each target, the function that writes it, and that function's other arguments.
Updates = list[tuple[Tensor, Callable[..., Any], tuple[Any, ...], dict[str, Any]]]

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
CONSTANTS = {
    **DTYPES,
    **{str(dtype).removeprefix("torch."): dtype for dtype in DTYPES.values()},
    **{"true": True, "false": False, "True": True, "False": False, "None": None},
    **{"inf": math.inf, "nan": math.nan, "pi": math.pi},
}
FACTORIES = {"full", "zeros", "ones", "arange", "eye", "tensor", "rand", "randn", "randint"}
DRAWS = re.compile(r"\bop_(rand\w*|\w*dropout|multinomial)\(")
# These also take sizes and scalars, which are Python's numbers here.
ON_NUMBERS = {
    **{name: getattr(builtins, name) for name in ("min", "max", "abs", "pow")},
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "floor", "ceil")},
    "rsqrt": lambda number: number**-0.5,
}

STRING = r"""  "[^"\n]*" | '[^'\n]*'  """
PIECE = re.compile(rf"{STRING} | \#.* | \\[ \t]*\n | [^\n] | \n", re.X)
WORD = re.compile(rf"{STRING} | \d[\w.]* | (?P<name>[A-Za-z_]\w*) \s* (?P<next>\(|=(?!=))?", re.X)
INPUT = re.compile(
    r"input\s+(?P<name>\w+)\s*:\s*(?P<dtype>\w+)\s*(?P<shape>\[.*?\])?\s*(=(?P<example>.*))?"
)
DEFINITION = re.compile(r"((?P<keyword>size|update)\s+)?(?P<names>\w[\w\s,]*?)\s*=(?P<value>.*)")
OUTPUT = re.compile(r"output\s+(?P<names>\w[\w\s,]*)")


def statements_of(text: str) -> Iterator[str]:
    """Each on one line, without comments."""
    statement, depth = "", 0
    for piece in PIECE.findall(text + "\n"):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == "\n" and depth == 0:
            if statement.strip():
                yield statement.strip()
            statement = ""
        elif not piece.startswith("#"):
            statement += " " if piece.endswith("\n") else piece


def updates_its_operand(op: str) -> bool:
    return op == "update" or op.endswith("_")


def respelled(expression: str) -> str:
    def respell(word: re.Match[str]) -> str:
        if word["name"] is None or word["next"] == "=":
            return word[0]
        if word["next"] is None:
            return f"v_{word[0]}"
        return f"op_{word['name']}({'updates, ' if updates_its_operand(word['name']) else ''}"

    return WORD.sub(respell, expression).strip()


def cast(value: Tensor | float, dtype: torch.dtype, saturate: bool = False) -> Tensor:
    if saturate:
        value = torch.clamp(value, torch.finfo(dtype).min, torch.finfo(dtype).max)
    return value.to(dtype) if isinstance(value, Tensor) else torch.full((), value, dtype=dtype)


def as_tensor(value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value
    return torch.full((), value, dtype=torch.float64 if isinstance(value, float) else None)


def apart(others: list[Tensor], value: Tensor) -> Tensor:
    """The value, or a copy if it is one of the others or a view of one."""
    base = value if value._base is None else value._base
    is_shared = any(base is each for each in others)
    return value.clone(memory_format=torch.contiguous_format) if is_shared else value


def update(updates: Updates, target: Tensor, value: Any) -> Any:
    updates.append((target, Tensor.copy_, (as_tensor(value),), {}))
    return value


def update_part(updates: Updates, op: str, target: Tensor, /, *rest: Any, **keywords: Any) -> None:
    updates.append((target, IN_PLACE[op], rest, keywords))


def update_line(name: str, value: str) -> str:
    """For `update name = value`, where the value is already respelled."""
    match ast.parse(value, mode="eval").body:
        case ast.Call(ast.Name(function), [ast.Name(base), *_]) if base == f"v_{name}":
            if (op := function.removeprefix("op_")) in IN_PLACE:
                return f"update_part(updates, '{op}', {value.partition('(')[2]}"
    return f"update(updates, inputs['{name}'], {value})"


def find_op(name: str, device: str) -> Callable[..., Any]:
    own = {"cast": cast, "bitcast": Tensor.view, "update": update, "copy_": update}
    own |= {"linear_scan": linear_scan, "grad": grad}
    if name in own:
        return own[name]
    if name.lstrip("_").startswith("foreach_"):
        each = getattr(torch, f"_{name.strip('_')}")
        if not updates_its_operand(name):
            return each
        return lambda updates, targets, *rest, **keywords: [
            update(updates, target, value)
            for target, value in zip(targets, each(targets, *rest, **keywords), strict=True)
        ]
    homes = [home for home in (F, torch, Tensor, torch.ops.aten) if hasattr(home, name)]
    if not homes:
        raise NameError(f"PyTorch has no op named {name}")
    op = getattr(homes[0], name)
    if name in ON_NUMBERS:
        return lambda *values, **keywords: (
            op if any(isinstance(value, Tensor) for value in values) else ON_NUMBERS[name]
        )(*values, **keywords)
    return partial(op, device=device) if name in FACTORIES else op


def finish(inputs: Inputs, outputs: list[Any], updates: Updates) -> tuple[Tensor, ...]:
    """As in a plan, outputs are row-major and new, and inputs change only at the end."""
    given = [each for each in inputs.values() if isinstance(each, Tensor)]
    targets = [target for target, *_ in updates]
    results = [apart(given, as_tensor(output)).contiguous() for output in outputs]
    writes = [
        (target, write, *tree_map_only(Tensor, partial(apart, targets), (rest, keywords)))
        for target, write, rest, keywords in updates
    ]
    for target, write, rest, keywords in writes:
        write(target, *rest, **keywords)
    return (*results, *targets)


class TorchGraph:
    def __init__(self, text: str, sizes: Sizes) -> None:
        """`sizes` replace the file's own."""
        self.outputs: list[str] = []
        self._inputs: list[re.Match[str]] = []
        self._lines: list[str] = []
        # How many lines come before each input, for its shape and its example to use.
        self._lines_before: list[int] = []
        for statement in statements_of(text):
            self._add(statement, sizes)

    def _add(self, statement: str, sizes: Sizes) -> None:
        if found := INPUT.fullmatch(statement):
            self._inputs.append(found)
            self._lines_before.append(len(self._lines))
            self._lines.append(f"v_{found['name']} = inputs['{found['name']}']")
        elif found := OUTPUT.fullmatch(statement):
            self.outputs += re.findall(r"\w+", found["names"])
        elif not (found := DEFINITION.fullmatch(statement)):
            self._lines.append(respelled(statement))
        elif found["keyword"] == "update":
            self._lines.append(update_line(found["names"], respelled(found["value"])))
        elif found["keyword"] == "size" and found["names"] in sizes:
            self._lines.append(f"v_{found['names']} = {sizes[found['names']]}")
        else:
            self._lines.append(f"{respelled(found['names'])} = {respelled(found['value'])}")

    @property
    def draws_random(self) -> bool:
        return any(DRAWS.search(line) for line in self._lines)

    @staticmethod
    def _scope(source: str, device: str) -> dict[str, Any]:
        ops = {f"op_{name}": find_op(name, device) for name in re.findall(r"\bop_(\w+)\(", source)}
        return ops | {f"v_{name}": value for name, value in CONSTANTS.items()}

    def function(self, device: str) -> Callable[..., tuple[Tensor, ...]]:
        """Takes the inputs by name. Returns the outputs, and then the inputs that it updated."""
        outputs = ", ".join(f"v_{name}" for name in self.outputs)
        body = ["updates = []", *self._lines, f"return finish(inputs, [{outputs}], updates)"]
        source = "\n    ".join(["def graph(**inputs):", *body])
        scope = self._scope(source, device)
        scope |= {"update": update, "update_part": update_part, "finish": finish}
        exec(source, scope)
        return with_gradients(scope["graph"]) if "op_grad(" in source else scope["graph"]

    def example_inputs(self, device: str) -> Inputs:
        """Drawn as the file says, or else from the distributions that `polywell` uses."""
        scope, inputs, done = self._scope("", device), {}, 0

        def evaluate(expression: str) -> Any:
            source = respelled(expression)
            return eval(source, self._scope(source, device) | scope)

        for declared, before in zip(self._inputs, self._lines_before, strict=True):
            for line in self._lines[done:before]:
                with suppress(NameError):  # It needs an input, so no example can need it.
                    exec(line, self._scope(line, device), scope)
            done = before
            example = evaluate(declared["example"]) if declared["example"] else None
            if declared["shape"]:
                value = tensor_of(example, declared["dtype"], evaluate(declared["shape"]), device)
            elif declared["dtype"] == "float":
                value = float(tensor_of(example, "f64", [], "cpu"))
            else:
                value = int(tensor_of(example, "i64", [], "cpu"))
            inputs[declared["name"]] = value
        return inputs


def tensor_of(example: Any, dtype_name: str, shape: list[int], device: str) -> Tensor:
    result = torch.empty(shape, dtype=CONSTANTS[dtype_name], device=device)
    if example is None and result.is_floating_point():
        example = torch.randn(shape, device=device)
    elif example is None:
        example = torch.randint(2 if result.dtype == torch.bool else 10, shape, device=device)
    return result.copy_(example) if isinstance(example, Tensor) else result.fill_(example)
