"""A fused function follows what it reads besides its tensors, and keeps none of it alive."""

import dataclasses
import enum
import functools
import gc
import sys
import types
import weakref

import numpy as np
import pytest
import torch

import polywell as pw

X = np.ones(2, np.float32)
SETTINGS = types.ModuleType("settings")
SETTINGS.gain = 2
GAIN = 2


def scaled(x):
    return x * GAIN


class Mode(enum.Enum):
    DOUBLE = 2
    TRIPLE = 3


class Slotted:
    __slots__ = ("gain",)

    def __init__(self, gain):
        self.gain = gain


class Layer(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        return x * self.gain


class Holder:
    def __init__(self):
        self.gain = 2
        self.steps = 0
        self.itself = self
        self.config = types.SimpleNamespace(inner={"gains": [1, 2]})
        self.slotted = Slotted(2)
        self.mode = Mode.DOUBLE
        self.array = np.array([2.0])
        self.tensor = torch.tensor([2.0])
        self.layers = torch.nn.ModuleList([Layer(2)])
        self.function = functools.partial(lambda gain, x: x * gain, 2)

    @property
    def same_gain(self):
        return self.gain

    def method(self, x):
        return x * self.gain


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("x * h.gain", "h.gain = 3"),
        ("x * h.itself.same_gain", "h.gain = 3"),
        ("h.method(x)", "h.gain = 3"),
        ("h.method(x)", "h.method = lambda x: x * 3"),
        ("x * getattr(h, 'ga' + 'in'[:])", "h.gain = 3"),
        ("x * (3 if hasattr(h, 'extra') else 2)", "h.extra = None"),
        ("x * h.config.inner['gains'][-1]", "h.config.inner['gains'].append(3)"),
        ("x * h.slotted.gain", "h.slotted.gain = 3"),
        ("x * h.mode.value", "h.mode = type(h.mode).TRIPLE"),
        ("x * h.array[0]", "h.array[0] = 3"),
        ("x * (h.array.shape[0] + 1)", "h.array = h.array.repeat(2)"),
        ("x * float(h.tensor)", "h.tensor.data.add_(1)"),
        ("h.layers[0](x)", "h.layers[0].gain = 3"),
        ("h.function(x)", "h.function = type(h.function)(h.function.func, 3)"),
    ],
)
def test_an_objects_state_is_followed(expression, change):
    holder, fusion = Holder(), pw.fuse(eval(f"lambda h, x: {expression}", {}))
    assert fusion(holder, X)[0] == fusion(holder, X)[0] == 2
    assert fusion.compilations == 1
    exec(change, {"h": holder})
    assert fusion(holder, X)[0] == 3


def test_globals_closures_modules_and_classes_are_followed(monkeypatch):
    class Defaults:
        gain = 2

    gain = 2
    fusion = pw.fuse(lambda x: scaled(x) * gain * SETTINGS.gain * Defaults().gain)
    assert fusion(X)[0] == 16
    gain = 1
    assert fusion(X)[0] == 8
    changes = [(sys.modules[__name__], "GAIN"), (SETTINGS, "gain"), (Defaults, "gain")]
    for (owner, name), want in zip(changes, (4, 2, 1), strict=True):
        monkeypatch.setattr(owner, name, 1)
        assert fusion(X)[0] == want


def test_a_module_that_the_function_imports_is_followed(monkeypatch):
    @pw.fuse
    def function(x):
        from settings import gain

        return x * gain

    monkeypatch.setitem(sys.modules, "settings", SETTINGS)
    assert function(X)[0] == 2
    monkeypatch.setattr(SETTINGS, "gain", 3)
    assert function(X)[0] == 3


def test_equal_constants_of_other_types_or_signs_are_told_apart():
    @dataclasses.dataclass(frozen=True)
    class Frozen:
        value: object

    by_field = pw.fuse(lambda x, constant: x * constant.value)
    by_key = pw.fuse(lambda x, table: x * next(iter(table)))
    flags = np.ones(2, bool)
    for value, dtype in [(1, np.int64), (1.0, np.float32), (True, bool)]:
        assert by_field(flags, Frozen(value)).dtype == by_key(flags, {value: None}).dtype == dtype
    assert [np.signbit(by_field(X, Frozen(zero))[0]) for zero in (0.0, -0.0)] == [False, True]
    before = by_field.compilations
    for _ in range(2):
        by_field(X, Frozen(float("nan")))
    assert by_field.compilations == before + 1


def test_only_what_is_read_compiles_anew():
    class Norm(Layer):
        @pw.fuse
        def apply_to(self, x):
            return x * (self.gain if self.training else self.weight.shape[0])

    norm = Norm(2)
    norm.weight = torch.nn.Parameter(torch.ones(3))
    for step in range(6):
        norm.steps = step
        norm.weight.data += 1
        assert norm.train(step % 2 == 0).apply_to(X)[0] == 2 + step % 2
    assert Norm.apply_to.compilations == 2


def test_a_traces_own_side_effects_cause_no_other():
    traces = []

    @pw.fuse
    def function(x, negate):
        traces.append(negate)
        return -x if negate else x

    assert [function(X, step % 2 == 1)[0] for step in range(4)] == [1, -1, 1, -1]
    assert traces == [False, True]


@pytest.mark.parametrize("make", [Holder, lambda: Layer(2)])
def test_an_object_is_freed_and_not_mistaken_for_its_successor(make):
    fusion = pw.fuse(lambda holder, x: x * holder.gain)
    for gain in (2, 3, 4):
        holder = make()
        holder.gain = gain
        assert fusion(holder, X)[0] == gain
        reference = weakref.ref(holder)
        del holder
        gc.collect()
        assert reference() is None
