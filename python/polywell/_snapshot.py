"""Tells whether anything that a trace may depend on has changed, apart from its tensors.

A snapshot starts at the function and its constant arguments. It follows closures, defaults, the
globals that the code names, the items of containers, and on each object the attributes that any
code met so far names. Thus `self.config.eps` is seen, while `self.steps` may change freely if no
such code reads a `.steps`. Installed libraries' code is not entered, and no property is run.
"""

from __future__ import annotations

import collections
import functools
import itertools
import numbers
import sys
import sysconfig
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from polywell._arrays import is_array, is_torch_tensor
from polywell._bytecode import Names, names_in

Snapshot = tuple[Hashable, ...]

_ABSENT = object()
_PLAIN = frozenset([type(None), object, bool, int, str, bytes])
_MAPPINGS = (dict, types.MappingProxyType)
_CONTAINERS = (*_MAPPINGS, list, tuple, set, frozenset, collections.deque)
# These have attributes that no code names, and yet calling the object runs.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__qualname__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_OPERATORS = frozenset(
    f"__{name}__"
    for name in """call getattr getattribute get getitem missing iter next len contains bool int
    index float enter exit neg add radd sub rsub mul rmul truediv rtruediv matmul rmatmul""".split()
)
# Decorators keep a function under the first, and calling a torch.nn.Module runs the second.
_IMPLIED = _OPERATORS | {"__wrapped__", "forward"}
_LARGEST_LISTED_TENSOR = 4096

_serials: dict[int, tuple[weakref.ref[Any], int]] = {}
_next_serial = itertools.count()


def _identity(value: object) -> Hashable:
    """Like `id`, but no later object has the same. None for an object without weak references."""
    key = id(value)
    if key not in _serials:
        try:
            reference = weakref.ref(value, functools.partial(_serials.pop, key))
        except TypeError:
            return None
        _serials.setdefault(key, (reference, next(_next_serial)))
    return _serials[key][1]


@functools.cache
def _is_library(module: Any, users_packages: frozenset[str]) -> bool:
    package = str(module).partition(".")[0]
    if package in ("polywell", "builtins"):
        return True
    if package == "__main__" or package in users_packages or module not in sys.modules:
        return False
    path = getattr(sys.modules[module], "__file__", None)
    if path is None:
        return package in sys.stdlib_module_names
    return "-packages/" in path or path.startswith(sysconfig.get_path("stdlib") + "/")


def _layout_of(array: Any) -> Hashable:
    return tuple(getattr(array, "shape", ())), getattr(array, "dtype", None)


def _values_of(array: Any) -> Hashable:
    if not is_torch_tensor(array):
        return hash(array.tobytes()) if hasattr(array, "tobytes") else _identity(array)
    # The version spares a wait for the GPU, but misses writes through `.data` or NumPy.
    if array.is_cpu and array.numel() <= _LARGEST_LISTED_TENSOR:
        return repr(array.tolist())
    return _identity(array), None if array.is_inference() else array._version


class _Class(NamedTuple):
    """What a walk needs to know of a type."""

    visit: Callable[[_Walk, Any], None]
    users: tuple[type, ...]  # Those of its bases, itself too, that are the user's code.
    slots: tuple[str, ...]
    is_container: bool
    is_hashable: bool
    is_value: bool  # Its objects hash by their contents.
    has_library_base: bool
    library_looks_up_items: bool
    library_looks_up_attributes: bool


@functools.lru_cache(maxsize=1024)
def _describe(kind: Any, users_packages: frozenset[str]) -> _Class:
    users = tuple(base for base in kind.__mro__ if not _is_library(base.__module__, users_packages))
    others = [base for base in kind.__mro__[:-1] if base not in users]
    members = [(name, each) for base in users for name, each in vars(base).items()]
    return _Class(
        _visitor_of(kind),
        users,
        tuple(name for name, each in members if type(each) is types.MemberDescriptorType),
        is_container=issubclass(kind, _CONTAINERS),
        is_hashable=kind.__hash__ is not None,
        is_value=kind.__hash__ is not None and kind.__hash__ is not object.__hash__,
        has_library_base=bool(others),
        library_looks_up_items=any("__getitem__" in vars(base) for base in others),
        library_looks_up_attributes=any("__getattr__" in vars(base) for base in others),
    )


def _visitor_of(kind: type) -> Callable[[_Walk, Any], None]:
    if kind is types.FunctionType:
        return _Walk.visit_function
    if kind in _WRAPPERS:
        return _Walk.visit_wrapper
    if kind in _CONTAINERS:
        return _Walk.visit_items
    if kind is weakref.ref:
        return _Walk.visit_reference
    if issubclass(kind, Traced):
        return _Walk.visit_fusion
    if issubclass(kind, types.ModuleType):
        return _Walk.visit_module
    if issubclass(kind, type):
        return _Walk.visit_class
    if issubclass(kind, numbers.Number | bytearray):
        return _Walk.visit_number
    return _Walk.visit_array if is_array(kind) else _Walk.visit_object


class Traced:
    """The base of Fusion. Of such an object a snapshot takes the function, and not the caches."""

    _function: Callable[..., Any]


def _package_of(function: object) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    return str(getattr(inner, "__module__", "")).partition(".")[0]


class Snapshots:
    """Takes those of one function. It learns which attributes matter as it meets more code."""

    def __init__(self, function: object) -> None:
        self._function = function
        # A package with a fused function counts as the user's, even if it is installed.
        self._packages = frozenset([_package_of(function)])
        self._names = Names((), _IMPLIED, _IMPLIED, False)

    def take(self, constants: list[Any]) -> tuple[Snapshot, Snapshot]:
        """One of the function's surroundings, and one of the constants."""
        names, packages = self._names, self._packages
        while True:
            walk = _Walk(names, packages)
            snapshots = walk.run([self._function]), walk.run(constants)
            if walk.learned is names and walk.learned_packages is packages:
                return snapshots
            names, packages = self._names, self._packages = walk.learned, walk.learned_packages


class _Walk:
    def __init__(self, names: Names, users_packages: frozenset[str]) -> None:
        self._names = self.learned = names
        self._packages = self.learned_packages = users_packages
        self._tokens: list[Any] = []
        self._pending: list[Any] = []
        self._seen: dict[int, tuple[int, object]] = {}  # The object, so that its id stays its own.
        self._classes: set[type] = set()

    def run(self, roots: list[Any]) -> Snapshot:
        tokens = self._tokens = []
        pending, seen = self._pending, self._seen
        pending += roots
        while pending:
            value = pending.pop()
            kind: Any = type(value)
            # Equal values of other types, as 1 and True, trace differently.
            if kind in _PLAIN:
                tokens += kind, value
            elif kind is float:
                tokens += kind, value.hex()
            elif id(value) in seen:
                tokens += "again", seen[id(value)][0]
            else:
                seen[id(value)] = len(seen), value
                tokens.append(kind)
                _describe(kind, self._packages).visit(self, value)
        return tuple(tokens)

    def _follow(self, values: Iterable[Any]) -> None:
        before = len(self._pending)
        self._pending += values
        self._tokens.append(len(self._pending) - before)

    def _follow_named(self, members: Any) -> None:
        self._follow_members(members, sorted(self._names.attributes.intersection(members)))

    def _follow_readable(self, members: Any) -> None:
        """Of the user's own modules, classes and objects."""
        self._follow_named(members)
        if self._names.reflects:
            self._follow_members(members, [name for name in list(members) if name[:2] != "__"])

    def _follow_members(self, members: Any, names: list[str]) -> None:
        self._tokens.append(tuple(names))
        for name in names:
            value = members.get(name)
            if self._names.only_measures(name) and is_array(type(value)):
                self._tokens.append(_layout_of(value))
            else:
                self._pending.append(value)

    def visit_function(self, function: types.FunctionType) -> None:
        self._tokens.append(_identity(function.__code__))
        if vars(function):
            self._follow_named(vars(function))
        if function.__closure__:
            self._follow(map(_contents, function.__closure__))
        scope = function.__globals__
        if not _is_library(scope.get("__name__"), self._packages):
            names = names_in(function.__code__)
            self.learned = self.learned.including(names)
            self._pending += function.__defaults__, function.__kwdefaults__
            self._pending += [scope.get(name, _ABSENT) for name in names.globals]
            for name in names.imports:
                relative = f"{scope.get('__package__')}.{name}".rstrip(".")
                self._pending += sys.modules.get(name), sys.modules.get(relative)

    def visit_fusion(self, fusion: Traced) -> None:
        if (package := _package_of(fusion._function)) not in self.learned_packages:
            self.learned_packages |= {package}
        self._pending.append(fusion._function)
        self._follow_named({name: each for name, each in vars(fusion).items() if name[0] != "_"})

    def visit_wrapper(self, wrapper: Any) -> None:
        self._pending += [getattr(wrapper, name) for name in _WRAPPERS[type(wrapper)]]

    def visit_items(self, items: Any) -> None:
        self._follow([*items, *items.values()] if isinstance(items, _MAPPINGS) else items)

    def visit_reference(self, reference: weakref.ref[Any]) -> None:
        self._pending.append(reference())

    def visit_module(self, module: types.ModuleType) -> None:
        self._tokens.append(_identity(module))
        if not _is_library(module.__name__, self._packages):
            self._follow_readable(vars(module))

    def visit_class(self, kind: Any) -> None:
        self._tokens.append(_identity(kind))
        for base in _describe(kind, self._packages).users:
            self._follow_readable(vars(base))
            self._pending += map(vars(base).get, _CONSTRUCTORS)

    def visit_number(self, number: Any) -> None:
        self._tokens.append(repr(number))

    def visit_array(self, array: Any) -> None:
        self._tokens += _layout_of(array), _values_of(array)

    def visit_object(self, value: Any) -> None:
        kind: Any = type(value)
        about = _describe(kind, self._packages)
        if kind not in self._classes:
            self._classes.add(kind)
            for base in about.users:
                self._follow_readable(vars(base))

        members = vars(value) if kind.__dictoffset__ else {}
        if about.slots:
            members = {**members, **{name: getattr(value, name, _ABSENT) for name in about.slots}}
        if about.is_value and about.users:  # Its `==` may compare any of them.
            self._follow_members(members, list(members))
        elif about.users or not about.is_hashable:
            self._follow_readable(members)
        else:
            self._follow_named(members)
        if about.is_container:
            self.visit_items(value)
        else:
            self._follow_hidden(value, list(members.values()), about)

    def _follow_hidden(self, value: Any, members: list[Any], about: _Class) -> None:
        """What a library's methods may read, under names that only they know."""
        if about.is_value and not about.users:
            self._tokens.append(value)
        elif about.is_hashable and (not about.is_value or about.has_library_base):
            identity = _identity(value)
            self._tokens.append(value if identity is None and not about.users else identity)
        if about.library_looks_up_items:
            self._follow([each for each in members if isinstance(each, _CONTAINERS)])
        elif about.library_looks_up_attributes:
            for table in [each for each in members if isinstance(each, dict) and each]:
                self._follow_named(table)


def _contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT
