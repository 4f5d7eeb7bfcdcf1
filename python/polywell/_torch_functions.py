"""Applies PyTorch's functions to traced values, as the ops of the same names.

PyTorch hands a call to the `__torch_function__` of any argument that has one. Sizes, dtypes and
`x.device` have one too, so that `torch.arange(x.size(0))` joins the trace.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from polywell import _core
from polywell._arrays import is_torch_tensor
from polywell._bytecode import callee_names
from polywell._dtypes import foreign_name
from polywell._op_calls import refuse, refuse_array
from polywell._op_table import OPS
from polywell._tensor import Tensor, TracedDevice, call
from polywell._tracing import this_thread

_RENAMED = {
    "_threshold": "threshold",
    "as_tensor": "tensor",
    "empty": "zeros",
    "empty_like": "zeros_like",
    "expit": "sigmoid",
    "gammaln": "lgamma",
    "linalg_matmul": "matmul",
    "log_sigmoid": "logsigmoid",
    "swapdims": "transpose",
}
_ONLY_METHODS = {"t", "numel", "ravel", "is_floating_point"}
# In `torch` itself, these have other arguments or results than the ops.
_ONLY_FUNCTIONAL = {
    "embedding",
    "embedding_bag",
    "batch_norm",
    "instance_norm",
    "adaptive_max_pool1d",
}
# They say only where a result is stored, or whom to warn.
_IGNORED_KEYWORDS = {"device", "layout", "pin_memory", "memory_format", "_stacklevel"}


def _dispatch(function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    kwargs = dict(kwargs or {})
    leaves = list(_leaves_of([args, list(kwargs.values())]))
    name = _name_of(function)
    real = [leaf for leaf in leaves if is_torch_tensor(leaf)]
    if any(isinstance(leaf, Tensor) for leaf in leaves):
        if real:
            refuse_array(_title_of(function), real[0])
    elif real or name not in OPS:
        # Such as TABLE[x.size(0)], from which the trace may read a number.
        return function(*_concrete(args), **{k: _concrete(each) for k, each in kwargs.items()})
    _check_is_supported(function, name)
    destination = args[0] if kwargs.pop("inplace", False) else None
    destination = kwargs.pop("out", destination)
    result = _apply(name, args, _keywords_for(function, name, kwargs))
    return result if destination is None else _stored(destination, result)


def _name_of(function: Any) -> str:
    name = function.__name__.removeprefix("special_")
    return _RENAMED.get(name, name)


def _title_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or "torch.Tensor"
    module = module.replace("._C._nn", ".nn.functional").replace("._C._", ".")
    module = module.replace("torch.functional", "torch").replace("._ops", ".ops")
    return f"{module}.{function.__name__.removeprefix(module.rpartition('.')[2] + '_')}"


def _is_method(name: str) -> bool:
    return name in _ONLY_METHODS or (name.endswith("_") and hasattr(Tensor, name))


def _check_is_supported(function: Any, name: str) -> None:
    title = _title_of(function)
    if title.startswith("torch.ops."):
        refuse(f"{title} cannot take a traced Tensor; call the function of torch instead")
    if name in _ONLY_FUNCTIONAL and title == f"torch.{name}":
        refuse(f"{title} cannot take a traced Tensor; call torch.nn.functional.{name} instead")
    is_foreach = name.startswith("_foreach_") and name[len("_foreach_") :].rstrip("_") in OPS
    if not (name in OPS or is_foreach or _is_method(name)):
        refuse(f"Polywell has no op for {title}")


def _keywords_for(function: Any, name: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """A function written in Python passes on its defaults, also for options that the op lacks."""
    known = {each.name for each in OPS[name].parameters} if name in OPS else set()
    defaults: dict[str, Any] = {"requires_grad": False, "generator": None, "return_indices": True}
    if inspect.isfunction(function):
        defaults = {
            k: p.default for k, p in inspect.signature(function).parameters.items()
        } | defaults

    def matters(key: str, value: Any) -> bool:
        if key in known or key in _IGNORED_KEYWORDS:
            return key in known
        return key not in defaults or isinstance(value, Tensor) or value != defaults[key]

    if name == "dropout" and "train" in kwargs:
        kwargs["training"] = kwargs.pop("train")
    return {key: value for key, value in kwargs.items() if matters(key, value)}


def _apply(name: str, args: Any, keywords: dict[str, Any]) -> Any:
    if _is_method(name):
        return getattr(Tensor, name)(*args, **keywords)
    if name.endswith("_"):  # Of the foreach functions.
        return _stored(args[0], call(name.removesuffix("_"), *args, **keywords))
    return call(name, *args, **keywords)


def _stored(destination: Any, result: Any) -> Any:
    if isinstance(destination, Tensor):
        return destination._store(result)
    return type(result)(each._store(new) for each, new in zip(destination, result, strict=True))


def _leaves_of(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves_of(item)
    else:
        yield value


def _concrete(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_concrete, value))
    if isinstance(value, slice):
        return slice(*_concrete((value.start, value.stop, value.step)))
    if isinstance(value, _core.DType):
        return getattr(sys.modules["torch"], foreign_name(value))
    if isinstance(value, TracedDevice):
        return None
    return int(value) if isinstance(value, _core.Size) else value


class _Hook:
    """A `__torch_function__` for traces only, hidden from functions that would trip over it."""

    def __init__(self, hidden_from: frozenset[str]) -> None:
        self._hidden_from = hidden_from

    def __get__(self, instance: object, owner: type) -> Any:
        if not this_thread.is_under_way or self._hidden_from & callee_names(sys._getframe(1)):
            raise AttributeError("__torch_function__")
        return _dispatch


# PyTorch wants a class method, and warns of any other that is bound.
_ALWAYS: Any = classmethod(lambda _, *args, **kwargs: _dispatch(*args, **kwargs))

for _kind, _hook in (
    (Tensor, _ALWAYS),
    (TracedDevice, _ALWAYS),
    # These would take the first of several sizes for the whole shape.
    (_core.Size, _Hook(frozenset(["zeros", "ones", "empty", "rand", "randn"]))),
    # These would not call the hook, but read the object's memory as a torch.dtype.
    (_core.DType, _Hook(frozenset(["finfo", "iinfo", "set_autocast_dtype"]))),
):
    _kind.__torch_function__ = _hook  # type: ignore[union-attr]


@functools.cache
def _factory_mode() -> Any:
    class FactoryMode(sys.modules["torch"].overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            leaves = _leaves_of([args, list((kwargs or {}).values())])
            if any(isinstance(leaf, _core.Size) for leaf in leaves):
                return _dispatch(function, types, args, kwargs)
            return function(*args, **(kwargs or {}))

    return FactoryMode


def tracing_factories() -> contextlib.AbstractContextManager[Any]:
    """Catches calls such as `torch.ones(n, n)` and `torch.eye(n)`, which miss a Size's hook."""
    return _factory_mode()() if sys.modules.get("torch") else contextlib.nullcontext()
