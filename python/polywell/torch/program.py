"""A graph as Python source that calls regions and PyTorch's ops. It pickles."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import sympy
import torch
from torch._C._profiler import _RecordFunctionFast
from torch.fx import Graph
from torch.utils._sympy.printers import PythonPrinter

from polywell.torch.region import CompiledRegion


class Formula:
    """Computes a symbolic number from the values of its symbols."""

    def __init__(self, expression: sympy.Expr) -> None:
        self.symbols = sorted(expression.free_symbols, key=str)
        parameters = ", ".join(map(str, self.symbols))
        self._source = f"lambda {parameters}: {PythonPrinter().doprint(expression)}"

    def function(self) -> Callable[..., Any]:
        return eval(self._source, {"math": math, "torch": torch})


class Program:
    def __init__(self, graph: Graph, attributes: dict[str, Any]) -> None:
        """`attributes` has the graph's constants, formulas, regions and subprograms."""
        code = graph.python_code("self")
        self.source = code.src
        self._attributes = attributes
        self._modules = {k: v.__name__ for k, v in code.globals.items() if type(v) is ModuleType}
        self._objects = {k: v for k, v in code.globals.items() if k not in self._modules}

    def function(self, is_profiled: bool = False) -> Callable[[list[Any]], Any]:
        """It empties its list of arguments."""
        names = self._objects | {k: importlib.import_module(v) for k, v in self._modules.items()}
        exec(compile(self.source, "<polywell graph>", "exec"), names)
        attributes = {k: _callable(v, is_profiled) for k, v in self._attributes.items()}
        return names["forward"].__get__(SimpleNamespace(**attributes))


def _callable(attribute: Any, is_profiled: bool) -> Any:
    if isinstance(attribute, Program):
        function = attribute.function(is_profiled)
        return lambda *operands: function(list(operands))
    if isinstance(attribute, CompiledRegion):
        return _named(attribute.function(), attribute.name) if is_profiled else attribute.function()
    return attribute.function() if isinstance(attribute, Formula) else attribute


def _named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def run(*values: Any) -> Any:
        with _RecordFunctionFast(f"polywell::{name}"):
            return function(*values)

    return run
