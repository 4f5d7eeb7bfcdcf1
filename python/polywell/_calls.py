"""Applies ops by name to Python's values. The rest of the package takes `call` from `_tensor`."""

from __future__ import annotations

import numbers
import sys
from typing import Any

from polywell import _core, _tensor
from polywell._arrays import is_array
from polywell._contents import Contents, Kind
from polywell._dtypes import as_dtype, is_foreign_dtype
from polywell._op_calls import apply, refuse_array
from polywell._op_table import OPS
from polywell._results import Extremes, named
from polywell._views import VIEW_OPS, View, may_share_memory


def unwrap(value: Any, op: str = "an op") -> object:
    if isinstance(value, _tensor.Tensor):
        return value._handle
    if value is None or isinstance(value, bool | str | _core.Size | _core.DType):
        return value
    if isinstance(value, Extremes):
        return value.values._handle
    if isinstance(value, list | tuple):
        return [unwrap(item, op) for item in value]
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if is_foreign_dtype(value):
        return as_dtype(value)
    if isinstance(value, getattr(sys.modules.get("numpy"), "bool_", ())):
        return bool(value)
    if is_array(value):
        refuse_array(op, value)
    return value


def _wrap(value: object) -> Any:
    if isinstance(value, list):
        return [_wrap(item) for item in value]
    return _tensor.Tensor(value) if isinstance(value, _core.Tensor) else value


def _link_to_operand(op: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    """Lets the results of a view op and its first operand see each other's writes."""
    operand = args[0] if args else kwargs.get("input")
    if not isinstance(operand, _tensor.Tensor):
        return
    if op in VIEW_OPS:
        others = [unwrap(arg) for arg in args[1:]]
        keywords = {name: unwrap(value) for name, value in kwargs.items() if name != "input"}
        for piece, each in enumerate(result) if isinstance(result, list) else [(None, result)]:
            view = View(op, others, keywords, piece)
            each._contents = operand._contents.of_view(each._handle, view)
    elif isinstance(result, _tensor.Tensor) and may_share_memory(
        op, operand._handle, result._handle
    ):
        result._contents = operand._contents.of_view_or_copy(result._handle, op)


def call(op: str, /, *args: Any, **kwargs: Any) -> Any:
    """Applies an op by name, within the function being traced."""
    keywords = {name: unwrap(value, op) for name, value in kwargs.items()}
    if isinstance(keywords.get("dtype"), str):
        keywords["dtype"] = as_dtype(keywords["dtype"])
    result = _wrap(apply(op, *[unwrap(arg, op) for arg in args], **keywords))
    if op == "update" or op.endswith("_"):
        targets = args[0] if args else next(iter(kwargs.values()))
        many = isinstance(result, list)
        for new, old in zip(result, targets, strict=True) if many else [(result, targets)]:
            new._contents = Contents.of_base(new._handle, Kind.ARGUMENT)
            new._updates = old if old._updates is None else old._updates
    elif op in OPS and OPS[op].category == "factory":
        return _tensor.Tensor(result._handle, Kind.ARRAY)
    else:
        _link_to_operand(op, args, kwargs, result)
    return named(op, kwargs, result) if isinstance(result, list) else result
