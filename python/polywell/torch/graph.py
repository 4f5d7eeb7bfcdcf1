"""What AOTAutograd runs, and keeps in its cache, for one graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch._inductor.output_code import OutputCode
from torch.autograd import profiler

from polywell.torch import aliasing
from polywell.torch.cuda_graphs import Capture
from polywell.torch.program import Program
from polywell.torch.report import GraphReport, publish

_Function = Callable[[list[Any]], Any]


class CompiledGraph(OutputCode):  # type: ignore[misc]
    def __init__(
        self, program: Program, report: GraphReport, mutated: list[bool], capture: Capture | None
    ) -> None:
        super().__init__()
        self._boxed_call = True
        self._program = program
        self._report = report
        self._mutated = mutated
        self._capture = capture
        self._plain: _Function | None = None
        self._profiled: _Function | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledGraph, (self._program, self._report, self._mutated, self._capture)

    def __call__(self, arguments: list[Any]) -> Any:
        if self._plain is None:
            publish(self._report)
            function = self._program.function()
            self._plain = self._capture.wrap(function, arguments) if self._capture else function
        if not profiler._is_profiler_enabled or self._capture:
            return self._plain(arguments)
        self._profiled = self._profiled or self._program.function(is_profiled=True)
        return self._profiled(arguments)

    def post_compile(self, *details: Any) -> None:
        """Called when it comes from the cache."""
        aliasing.note_mutations(self._mutated)

    def prepare_for_serialization(self) -> None:
        """`__reduce__` leaves out what cannot be kept."""
