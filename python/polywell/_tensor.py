"""The values that a traced function works with."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from polywell import _core, _subscripts
from polywell._calls import call as call
from polywell._calls import unwrap
from polywell._contents import Contents, Kind
from polywell._dtypes import as_dtype, is_floating_point, is_foreign_dtype
from polywell._op_calls import apply, refuse
from polywell._op_calls import source_line as source_line
from polywell._op_methods import OpMethods
from polywell._printing import tensor_repr
from polywell._results import Extremes
from polywell._views import View


class TracedDevice:
    """What `x.device` gives. A trace is the same wherever its arrays are, so it names no device."""

    def __repr__(self) -> str:
        return "<the device of a fusion's arrays>"


_DEVICE = TracedDevice()


def _operator(op: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(tensor: Tensor, other: Any) -> Tensor:
        result: Tensor = call(op, other, tensor) if reflected else call(op, tensor, other)
        return result

    return method


def _breadth(dtype: _core.DType) -> int:
    """Orders bools, integers and floats. A write in place does not convert downwards."""
    return 0 if dtype is _core.DType.boolean else 2 if is_floating_point(dtype) else 1


def _in_place(op: str) -> Callable[[Tensor, Any], Tensor]:
    def method(tensor: Tensor, other: Any) -> Tensor:
        if tensor._contents.kind in (Kind.IMMUTABLE, Kind.ELEMENT):
            return call(op, tensor, other)
        return tensor._apply_in_place(op, other)

    return method


def _unary(op: str) -> Callable[[Tensor], Tensor]:
    return lambda tensor: call(op, tensor)


def _conversion(dtype: _core.DType) -> Callable[[Tensor], Tensor]:
    def method(tensor: Tensor) -> Tensor:
        return tensor.type(dtype)

    method.__doc__ = f"The values as {dtype.name}: this very tensor if that is its dtype."
    return method


def _needs_values(what: str) -> Callable[..., NoReturn]:
    def method(*args: Any, **kwargs: Any) -> NoReturn:
        refuse(f"{what} needs a tensor's values, and a traced Tensor has none")

    return method


def _extends_op(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a method that takes more than its op does."""
    method.__doc__ = f"{getattr(OpMethods, method.__name__).__doc__}\n\n{method.__doc__}"
    return method


class Tensor(OpMethods):
    """A value in a graph. It holds no data, and every op is also a method of it."""

    def __init__(self, handle: _core.Tensor, kind: Kind | None = None) -> None:
        self._contents = Contents.of_base(handle, kind or Kind.of_result(handle))
        # If this is an argument's new contents: that argument.
        self._updates: Tensor | None = None
        # If this is the view `base[key]`: that base and key.
        self._subscript: tuple[Tensor, object] | None = None
        # If this is one element `base[key]`: the view that PyTorch would have given.
        self._element: Tensor | None = None

    @property
    def _handle(self) -> _core.Tensor:
        return self._contents.read()

    def _apply(self, op: str, /, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("memory_format", None)  # Within a graph, a value has no layout.
        return call(op, self, *args, **kwargs)

    def __repr__(self) -> str:
        return tensor_repr(self._contents.last_read)

    # Hidden from type checkers, which would otherwise accept any name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            unknown = f"a traced Tensor has no attribute or op named {name!r}"
            raise AttributeError(_core.only_in_pytorch(name) or unknown)

    # What is known while tracing.

    @property
    def dtype(self) -> _core.DType:
        return self._contents.last_read.dtype

    @property
    def shape(self) -> tuple[_core.Size, ...]:
        return tuple(self._contents.last_read.shape)

    @property
    def ndim(self) -> builtins.int:
        return len(self.shape)

    @property
    def device(self) -> TracedDevice:
        return _DEVICE

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the Size of one axis."""
        if dim is not None and not -self.ndim <= dim < self.ndim:
            raise IndexError(f"a tensor with {self.ndim} axes has no axis {dim}")
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> builtins.int:
        return self.ndim

    def numel(self) -> _core.Size:
        return functools.reduce(operator.mul, self.shape, _core.Size(1))

    def is_floating_point(self) -> builtins.bool:
        return is_floating_point(self.dtype)

    def __len__(self) -> builtins.int:
        """Python demands an int, which ties the plan to it. `size(0)` does not."""
        if not self.shape:
            raise TypeError("a tensor without axes has no length and no items")
        return int(self.shape[0])

    def __bool__(self) -> NoReturn:
        raise _core.Error("a traced Tensor has no value to branch on; use where()")

    item, tolist, numpy = map(_needs_values, ("item()", "tolist()", "numpy()"))
    __array__ = _needs_values("this function of NumPy")

    # Conversions.

    @_extends_op
    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        """As in PyTorch, it also takes a tensor for its dtype, and `x.device`, which it ignores."""
        kwargs.pop("non_blocking", None)
        is_copy = kwargs.pop("copy", False)
        given = [*args, *(kwargs.pop(key) for key in ("device", "dtype", "other") if key in kwargs)]
        target, *rest = [x for x in given if x is not None and x is not _DEVICE] or [self]
        if isinstance(target, str) or type(target).__name__ == "device":
            refuse(f"a traced Tensor cannot move to {target!r}; move the fusion's arguments")
        dtype = target.dtype if isinstance(target, Tensor) else target
        if is_copy or rest or kwargs or isinstance(target, _core.DType):
            return call("cast" if is_copy else "to", self, dtype, *rest, **kwargs)
        return self.type(dtype)

    def type(self, dtype: Any) -> Tensor:
        """The values in a dtype: this very tensor if that is its own."""
        is_kept = self.dtype is as_dtype(dtype) and not self._contents.last_read.is_scalar
        return self if is_kept else self.astype(dtype)

    def type_as(self, other: Tensor) -> Tensor:
        return self.type(other.dtype)

    def astype(self, dtype: Any, *, copy: builtins.bool = True) -> Tensor:
        """As in NumPy, a copy in a dtype."""
        return call("cast", self, as_dtype(dtype)) if copy else self.type(dtype)

    def copy(self) -> Tensor:
        """NumPy's name for `clone`."""
        return call("clone", self)

    half, bfloat16 = _conversion(_core.DType.f16), _conversion(_core.DType.bf16)
    float, double = _conversion(_core.DType.f32), _conversion(_core.DType.f64)
    char, short = _conversion(_core.DType.i8), _conversion(_core.DType.i16)
    int, long = _conversion(_core.DType.i32), _conversion(_core.DType.i64)
    bool, byte = _conversion(_core.DType.boolean), _conversion(_core.DType.u8)

    # New tensors, by default of this one's dtype.

    def new_full(
        self, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None
    ) -> Tensor:
        return call("full", size, fill_value, self.dtype if dtype is None else dtype)

    def new_zeros(self, *args: Any, dtype: Any = None, device: Any = None, **size: Any) -> Tensor:
        return call("zeros", *args, **size, dtype=self.dtype if dtype is None else dtype)

    def new_ones(self, *args: Any, dtype: Any = None, device: Any = None, **size: Any) -> Tensor:
        return call("ones", *args, **size, dtype=self.dtype if dtype is None else dtype)

    def new_tensor(self, data: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
        return call("tensor", data, self.dtype if dtype is None else dtype)

    new_empty = new_zeros

    # Views.

    def _view(self, view: View) -> Tensor:
        result = Tensor(view.read(self._handle))
        result._contents = self._contents.of_view(result._handle, view)
        return result

    @property
    def T(self) -> Tensor:
        """A view with the axes in reverse order."""
        return call("permute", self, list(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        return call("transpose", self, -2, -1)

    def t(self) -> Tensor:
        """The transpose of a matrix, as a view."""
        if self.ndim > 2:
            refuse(f"t() takes a tensor with at most 2 axes, not {self.ndim}")
        return self.T

    @_extends_op
    def transpose(self, *args: Any, **kwargs: Any) -> Tensor:
        """As in NumPy, it also takes nothing, a sequence, or more than two axes, as an order."""
        if kwargs or len(args) == 2:
            return call("transpose", self, *args, **kwargs)
        return call("permute", self, *args) if args else self.T

    @_extends_op
    def view(self, *args: Any, **kwargs: Any) -> Tensor:
        """Given a dtype, it is `bitcast`."""
        target = args[0] if args else kwargs.get("dtype")
        is_dtype = isinstance(target, _core.DType) or is_foreign_dtype(target)
        if not is_dtype:
            return call("view", self, *args, **kwargs)
        return self._view(View("bitcast", [as_dtype(target)], {}, None))

    def view_as(self, other: Tensor) -> Tensor:
        return call("view", self, other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        return call("reshape", self, other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return call("expand", self, other.shape)

    def ravel(self) -> Tensor:
        return call("flatten", self)

    def unfold(self, dimension: Any, size: Any, step: Any) -> Tensor:  # type: ignore[override]
        """unfold(dimension, size, step)

        A view of the windows along one axis. As in PyTorch, the function is another op.
        """
        return self._view(View("unfold_copy", [*map(unwrap, (dimension, size, step))], {}, None))

    @_extends_op
    def where(self, *args: Any, **kwargs: Any) -> Tensor:
        """A tensor of bools is the condition. Any other is what is chosen where that holds."""
        if self.dtype is _core.DType.boolean:
            return call("where", self, *args, **kwargs)
        if args:
            return call("where", args[0], self, *args[1:], **kwargs)
        return call("where", input=self, **kwargs)

    # Subscripts.

    def __iter__(self) -> Iterator[Tensor]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        """One element is a number, what tensors or lists select is a copy, and all else a view."""
        view, indices = _subscripts.view_at(self, key)
        if indices:
            return call("index", view, indices)
        if view.ndim == 0 and not any(part is ... for part in _subscripts.parts_of(key)):
            element = Tensor(apply("clone", view._handle))
            element._element = view
            return element
        if view is not self:
            view._subscript = self, key
        return view

    def __setitem__(self, key: Any, value: Any) -> None:
        # `x[key] += 1` ends by assigning the view that it has just written.
        subscript = value._subscript if isinstance(value, Tensor) else None
        if subscript and subscript[0] is self and subscript[1] is key:
            return
        if self._contents.kind is Kind.ELEMENT:
            refuse("this is a number, which has no items to assign")
        view, indices = _subscripts.view_at(self, key)
        if indices:
            value = call("index_put", view, indices, view._converted(value))
        view._assign(value)

    # Writes in place.

    def _converted(self, value: Any) -> Any:
        """A number as it is, and anything else as a tensor of this one's dtype."""
        if isinstance(value, Extremes):
            value = value.values
        if isinstance(value, list | tuple):
            return call("tensor", value, dtype=self.dtype)
        if isinstance(value, Tensor) and value.dtype is not self.dtype:
            return call("cast", value, self.dtype)
        return value

    def _assign(self, value: Any) -> None:
        value = self._converted(value)
        if not isinstance(value, Tensor):
            value = call("full", self.shape, value, self.dtype)
        new = value._handle
        while len(new.shape) > self.ndim and new.shape[0] == 1:
            new = apply("squeeze", new, 0)
        if tuple(new.shape) != self.shape:
            new = apply("expand", new, list(self.shape))
        self._contents.write(new)

    def _store(self, result: Tensor) -> Tensor:
        """Unlike an assignment, it neither broadcasts nor converts downwards."""
        if _breadth(result.dtype) > _breadth(self.dtype):
            refuse(
                f"a result of {result.dtype.name} cannot be written in place to {self.dtype.name}"
            )
        if result.shape != self.shape:
            given, wanted = ([int(size) for size in each.shape] for each in (result, self))
            refuse(f"a result of the shape {given} cannot be written in place to {wanted}")
        return self.copy_(result)

    def _apply_in_place(self, op: str, /, *args: Any, **kwargs: Any) -> Tensor:
        current = self if self._element is None else self._element
        return self._store(call(op, current, *args, **kwargs))

    def copy_(self, value: Any, non_blocking: builtins.bool = False) -> Tensor:
        """copy_(value)

        Overwrites this tensor, converting and broadcasting the value to fit, and returns it.
        """
        if self._element is not None:
            self._element._assign(value)
        self._assign(value)
        return self

    def fill_(self, value: Any) -> Tensor:
        return self.copy_(value)

    def zero_(self) -> Tensor:
        return self.copy_(0)

    # Operators.

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rshift__ = _operator("bitwise_left_shift"), _operator("bitwise_right_shift")
    __rlshift__ = _operator("bitwise_left_shift", True)
    __rrshift__ = _operator("bitwise_right_shift", True)
    __matmul__, __imatmul__ = _operator("matmul"), _in_place("matmul")
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ifloordiv__ = _in_place("div"), _in_place("floor_divide")
    __imod__, __ipow__ = _in_place("remainder"), _in_place("pow")
    __iand__, __ior__ = _in_place("bitwise_and"), _in_place("bitwise_or")
    __ixor__ = _in_place("bitwise_xor")
    __ilshift__, __irshift__ = _in_place("bitwise_left_shift"), _in_place("bitwise_right_shift")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _unary("neg"), _unary("abs"), _unary("bitwise_not")
    __pos__ = _unary("clone")
    __hash__ = object.__hash__
