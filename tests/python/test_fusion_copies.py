"""Fusions pickle, copy and deepcopy."""

import copy
import pickle

import numpy as np
import pytest
import torch

import polywell as pw


def twice(x):
    return x * 2


@pw.fuse(fast_math=True)
def decorated(x):
    """Doubles."""
    return x * 2


class Scaler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = 2.0
        self.fused = pw.fuse(self.plain)

    def plain(self, x):
        return x * self.scale

    @pw.fuse
    def forward(self, x):
        return self.fused(x)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickled])
@pytest.mark.parametrize(
    "fusion",
    [pw.fuse(twice), decorated, copy.copy(decorated), Scaler().forward, Scaler().fused],
    ids=["plain", "decorated", "copy", "method", "attribute"],
)
def test_a_used_fusion_is_duplicated(duplicate, fusion):
    assert fusion(np.ones(2))[0] == duplicate(fusion)(np.ones(2))[0] == 2


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickled])
def test_options_and_attributes_are_kept(duplicate):
    fusion = pw.fuse(decorated.__wrapped__, name="other", device="sim", arch="sm_80", tf32=True)
    fusion.note = "kept"
    twin = duplicate(fusion)
    assert twin is not fusion and repr(twin) == repr(fusion)
    assert (twin.note, twin.__name__, twin.__doc__) == ("kept", "decorated", "Doubles.")
    assert twin.launches(np.ones(2))[0].predicted_us is not None


def test_a_decorated_function_is_pickled_by_name():
    assert pickled(decorated) is decorated and pickled(Scaler.forward) is Scaler.forward


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_the_copy_of_a_module_reads_its_own_attributes(duplicate):
    module, x = Scaler(), torch.ones(2)
    assert module(x)[0] == 2
    twin = duplicate(module)
    twin.scale = 3.0
    assert (twin(x)[0], twin.fused(x)[0], module(x)[0], module.fused(x)[0]) == (3, 3, 2, 2)
