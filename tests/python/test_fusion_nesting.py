"""A fusion that is called in another's trace is inlined."""

import sys
import threading
import types

import numpy as np
import torch

import polywell as pw

SCALE = 2.0


@pw.fuse
def scaled(x):
    return x * SCALE


def ones():
    return np.ones(3, np.float32)


def test_nested_fusions_make_one_kernel(device):
    middle = pw.fuse(lambda x: scaled(x) + 1)
    outer = pw.fuse(lambda x: middle(middle(x), stream=None), device=device)
    assert outer(ones()).tolist() == [7] * 3
    assert len(outer.launches(ones())) == 1
    assert middle.compilations == 0


def test_it_needs_no_tensor_among_its_arguments():
    ramp = pw.fuse(lambda n: pw.arange(n))
    assert pw.fuse(lambda x: x + ramp(3) + ramp(x.shape[0]))(ones()).tolist() == [1, 3, 5]


def test_a_method_writes_through_containers_and_keywords():
    class Stepper:
        rate = 0.5

        @pw.fuse
        def step(self, state, *, gradients):
            state["weights"][0][1:] -= self.rate * gradients[1:]
            return {"twice": [gradients * 2]}

    stepper, weights = Stepper(), ones()
    outer = pw.fuse(lambda w, g: stepper.step({"weights": [w]}, gradients=g)["twice"][0])
    assert outer(weights, ones()).tolist() == [2] * 3
    stepper.rate = 0.25
    outer(weights, ones())
    assert weights.tolist() == [1, 0.25, 0.25]


def test_the_inner_functions_constants_count_and_its_caches_do_not(monkeypatch):
    shift = 0.0
    inner = pw.fuse(lambda x: scaled(x) + shift)
    outer = pw.fuse(lambda x: inner(x) * getattr(inner, "gain", 1))
    assert outer(ones())[0] == 2
    inner(np.ones(4))
    assert (outer(ones())[0], outer.compilations) == (2, 1)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert outer(ones())[0] == 3
    shift = 1.0
    assert outer(ones())[0] == 4
    inner.gain = 2
    assert outer(ones())[0] == 8


def test_the_globals_of_an_installed_fusion_count(monkeypatch):
    module = types.ModuleType("installed")
    module.__file__ = "/site-packages/installed.py"
    monkeypatch.setitem(sys.modules, "installed", module)
    exec("import polywell\nK = 2\nf = polywell.fuse(lambda x: x * K)", vars(module))
    inner = module.f
    outer = pw.fuse(lambda x: inner(x))
    assert outer(ones())[0] == 2
    module.K = 3
    assert outer(ones())[0] == 3


def test_a_fusion_may_call_itself():
    @pw.fuse
    def total(parts):
        return parts[0] + total(parts[1:]) if parts[1:] else parts[0]

    assert total([ones(), ones(), ones()])[0] == 3


def test_gradients_flow_through_both():
    x = torch.arange(3.0, requires_grad=True)
    pw.fuse(lambda x: scaled(x) * x)(x).sum().backward()
    assert x.grad.tolist() == [0, 4, 8]


def test_real_arrays_and_other_threads_are_not_inlined():
    seen = []

    def outer(x):
        thread = threading.Thread(target=lambda: seen.append(scaled(1.5)))
        thread.start()
        thread.join()
        return x * float(scaled(ones())[0])

    assert pw.fuse(outer)(ones())[0] == 2
    assert seen == [3]
