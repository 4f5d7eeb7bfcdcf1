"""Lets the dtypes of PyTorch and NumPy stand for Polywell's, without importing either."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from polywell._core import DType
from polywell._op_calls import refuse

# The name that both libraries use, and the size in bytes.
_FOREIGN = {
    DType.boolean: ("bool", 1),
    DType.u8: ("uint8", 1),
    DType.i8: ("int8", 1),
    DType.i16: ("int16", 2),
    DType.i32: ("int32", 4),
    DType.i64: ("int64", 8),
    DType.f8e4m3: ("float8_e4m3fn", 1),
    DType.f8e5m2: ("float8_e5m2", 1),
    DType.f16: ("float16", 2),
    DType.bf16: ("bfloat16", 2),
    DType.f32: ("float32", 4),
    DType.f64: ("float64", 8),
}
_BY_NAME = {name: dtype for dtype, (name, _) in _FOREIGN.items()}
_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64"}


def foreign_name(dtype: DType) -> str:
    return _FOREIGN[dtype][0]


def is_floating_point(dtype: DType) -> bool:
    return "float" in foreign_name(dtype)


def _name_if_foreign(value: object) -> str | None:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if isinstance(value, type):
        if numpy and issubclass(value, numpy.generic):
            return numpy.dtype(value).name
        return _PYTHON_TYPES.get(value)
    if torch and isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    return value.name if numpy and isinstance(value, numpy.dtype) else None


def is_foreign_dtype(value: object) -> bool:
    return _name_if_foreign(value) is not None


def as_dtype(value: object) -> DType:
    """Takes a dtype of any of the three libraries, its name, or Python's bool, int or float."""
    if isinstance(value, DType):
        return value
    name = value if isinstance(value, str) else _name_if_foreign(value) or ""
    found = _BY_NAME.get(name, DType.__members__.get(name))
    if found is None:
        refuse(f"{value!r} is not a dtype that Polywell has")
    return found


def _equals(dtype: DType, other: object) -> Any:
    if isinstance(other, DType):
        return dtype is other
    name = _name_if_foreign(other)
    return NotImplemented if name is None else name == foreign_name(dtype)


def _numpys(dtype: DType) -> Any:
    try:
        return importlib.import_module("numpy").dtype(foreign_name(dtype))
    except (ImportError, TypeError):
        raise AttributeError(f"NumPy has no dtype for {dtype.name}") from None


for _name, _member in {
    "__eq__": _equals,
    "is_floating_point": property(is_floating_point),
    "itemsize": property(lambda dtype: _FOREIGN[dtype][1]),
    "dtype": property(_numpys),  # NumPy takes any object with this attribute for a dtype.
}.items():
    setattr(DType, _name, _member)
