"""Applies NumPy's ufuncs and its commonest functions to traced tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from polywell._op_calls import refuse
from polywell._op_table import OPS
from polywell._tensor import Tensor, call

_RENAMED_UFUNCS = {
    "equal": "eq",
    "fabs": "abs",
    "invert": "bitwise_not",
    "left_shift": "bitwise_left_shift",
    "positive": "clone",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}


def _spread(op: str, a: Tensor, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return call(op, a, axis, correction=ddof, keepdim=keepdims)


def _scan(op: str, a: Tensor, axis: Any = None, dtype: Any = None) -> Any:
    return call(op, a.ravel() if axis is None else a, axis or 0, dtype)


_SAME_AS_OPS = """sum prod mean amax amin argmax argmin any all where concatenate stack einsum
    zeros_like ones_like full_like broadcast_to round""".split()
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(call, name) for name in _SAME_AS_OPS},
    **{name: functools.partial(call, f"a{name}") for name in ("max", "min")},
    **{name: functools.partial(_spread, name) for name in ("var", "std")},
    **{name: functools.partial(_scan, name) for name in ("cumsum", "cumprod")},
    "clip": lambda a, a_min=None, a_max=None: call("clamp", a, a_min, a_max),
    "expand_dims": lambda a, axis: call("unsqueeze", a, axis),
    "reshape": lambda a, shape: call("reshape", a, shape),
    "transpose": lambda a, axes=None: a.T if axes is None else call("permute", a, axes),
    "tril": lambda m, k=0: call("tril", m, k),
    "triu": lambda m, k=0: call("triu", m, k),
}


def _apply_ufunc(tensor: Tensor, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    op = _RENAMED_UFUNCS.get(ufunc.__name__, ufunc.__name__)
    (out,) = kwargs.pop("out", [None])[:1]
    if op not in OPS or method != "__call__":
        refuse(f"Polywell has no op for numpy.{ufunc.__name__}.{method}".removesuffix(".__call__"))
    # NumPy's scalars come as arrays without axes from its comparisons.
    result = call(op, *[x[()] if _is_numpy_scalar(x) else x for x in inputs], **kwargs)
    if out is not None and not isinstance(out, Tensor):
        refuse(f"numpy.{ufunc.__name__} cannot write an array that is no argument of the fusion")
    return result if out is None else out._store(result)


def _is_numpy_scalar(value: Any) -> bool:
    return type(value).__module__ == "numpy" and value.ndim == 0


def _apply_function(tensor: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function.__module__ == "numpy" and function.__name__ in _FUNCTIONS:
        return _FUNCTIONS[function.__name__](*args, **kwargs)
    # Some need only attributes and subscripts. The others ask for the values, which is refused.
    return function.__wrapped__(*args, **kwargs)


Tensor.__array_ufunc__ = _apply_ufunc  # type: ignore[attr-defined]
Tensor.__array_function__ = _apply_function  # type: ignore[attr-defined]
