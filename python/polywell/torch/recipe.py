"""A region as plain data, which pickles, and from which it is traced with Polywell's ops."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Node

from polywell import _core, ops
from polywell._tensor import Tensor, source_line
from polywell.torch import metadata, tensors
from polywell.torch.integers import Integers, Number
from polywell.torch.metadata import op_name, tensors_of, value_of
from polywell.torch.partition import Region
from polywell.torch.rules import RULES, Expected, bind, parameters_of
from polywell.torch.support import Support, results_of

_FRAME = re.compile(r'File "(.*)", line (\d+)')


@dataclass(frozen=True)
class _Value:
    """Stands for the node of this name."""

    name: str


@dataclass(frozen=True)
class _Step:
    """A node, with Integers' stand-ins for what is symbolic."""

    name: str
    op: str | None  # Its path in torch.ops. None picks one of another step's results.
    operands: list[Any]
    results: list[tuple[torch.dtype, list[Any]]]
    is_written_back: bool = False
    line: tuple[str, int] | None = None


class Recipe:
    """Its arguments are the region's inputs, then those that `integers` makes."""

    def __init__(self, region: Region, support: Support) -> None:
        computed = [op_name(n) for n in region.nodes if support.kinds[n] not in ("view", "part")]
        self.name = "_".join(["fused", *list(dict.fromkeys(n.strip("_") for n in computed))[:3]])
        self.home = region.device
        self.takes_key = region.key is not None
        self.integers = Integers([value_of(node) for node in region.inputs])

        self._inputs = [node.name for node in region.inputs]
        self._numbers = {node.name: value_of(node).dtype for node in region.host_scalars()}
        self._key = region.key.name if region.key else ""
        written_back = {copy.args[1] for copy in region.copies}
        self._steps = [_step_of(n, self.integers, n in written_back) for n in region.nodes]
        self._updates = [[each.name for each in copy.all_input_nodes] for copy in region.copies]
        self._outputs = [(n.name, metadata.memory_order(value_of(n))) for n in region.outputs]

    @property
    def updated(self) -> list[int]:
        """The positions of the inputs that it writes."""
        return [self._inputs.index(argument) for argument, _ in self._updates]

    def trace(self, handles: list[_core.Tensor]) -> list[_core.Tensor]:
        arguments = [Tensor(handle) for handle in handles]
        values = self.integers.bind(arguments) | dict(zip(self._inputs, arguments, strict=False))
        values[self._key] = None  # The launch supplies it.
        for name, dtype in self._numbers.items():
            values[name] = ops.full([], values[name], dtype=tensors.DTYPES[dtype])

        for step in self._steps:
            outer = source_line.set(step.line or (self.name, 0))
            try:
                values[step.name] = _lower(step, values)
            except Exception as error:
                raise _core.InternalError(f"cannot trace {step.op}: {error}") from error
            finally:
                source_line.reset(outer)
        for argument, source in self._updates:
            ops.update(values[argument], values[source])
        return [_in_order(values[name], order)._handle for name, order in self._outputs]


def _step_of(node: Node, integers: Integers, is_written_back: bool) -> _Step:
    if node.target is operator.getitem:
        return _Step(node.name, None, [_Value(node.all_input_nodes[0].name), node.args[1]], [])
    op: Any = node.target
    rule = RULES[op]
    results = results_of(node)
    involved = [*results, *(t for each in node.all_input_nodes for t in tensors_of(each))]
    meets_floats = any(tensor.is_floating_point() for tensor in involved)

    def size(value: int | torch.SymInt, is_extent: bool) -> Any:
        return value if isinstance(value, int) else integers.as_size(value, is_extent)

    def stand_in(value: Any, is_operand: bool) -> Any:
        if isinstance(value, Node):
            return _Value(value.name)
        if isinstance(value, list | tuple):
            return [stand_in(item, is_operand) for item in value]
        if isinstance(value, bool) or not isinstance(value, int | torch.SymInt | torch.SymFloat):
            return value
        return integers.as_operand(value, meets_floats) if is_operand else size(value, False)

    args, kwargs = torch.fx.node.map_arg(
        (node.args, node.kwargs),
        lambda each: value_of(each) if metadata.is_symbolic_number(each) else each,
    )
    operands = rule.simplify(*bind(op, args, kwargs)) if rule.simplify else bind(op, args, kwargs)
    frames = _FRAME.findall(node.stack_trace or "")
    return _Step(
        node.name,
        str(op),
        [
            stand_in(value, rule.calculates_with(parameter, results))
            for parameter, value in zip(parameters_of(op), operands, strict=True)
        ],
        [(each.dtype, [size(extent, True) for extent in each.shape]) for each in results],
        is_written_back,
        (frames[-1][0], int(frames[-1][1])) if frames else None,
    )


def _lower(step: _Step, values: dict[Any, Any]) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, _Value):
            return values[value.name]
        if isinstance(value, list):
            return [convert(item) for item in value]
        if isinstance(value, Number):
            return values[value]
        if isinstance(value, sympy.Expr):
            return metadata.evaluate(value, values)
        return tensors.DTYPES[value] if isinstance(value, torch.dtype) else value

    if step.op is None:
        return operator.getitem(*convert(step.operands))
    wanted = [
        Expected(convert(dtype), convert(shape), step.is_written_back)
        for dtype, shape in step.results
    ]
    return RULES[operator.attrgetter(step.op)(torch.ops)].apply(wanted, convert(step.operands))


def _in_order(tensor: Tensor, order: list[int] | None) -> Tensor:
    is_row_major = order is None or order == sorted(order)
    return tensor if is_row_major else ops.with_memory_order(tensor, order)
