"""Each of PyTorch's optimizers, with its step compiled."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

import polywell.torch

# Dynamo leaves the steps of these to eager.
EAGER = {"Optimizer", "Adafactor", "LBFGS", "SparseAdam"}
NAMES = [name for name, kind in vars(torch.optim).items() if isinstance(kind, type)]
OPTIONS = {
    "Adam": {"amsgrad": True},
    "SGD": {"momentum": 0.9, "nesterov": True},
    "RMSprop": {"momentum": 0.9, "centered": True},
    "RAdam": {"betas": (0.9, 0.5)},
}
QUICK = {("AdamW", True), ("NAdam", True), ("Adam", False)}
CASES = [
    pytest.param(name, foreach, marks=() if (name, foreach) in QUICK else pytest.mark.long)
    for name in sorted(set(NAMES) - EAGER)
    for foreach in ([None] if name == "Muon" else [True, False])
]


def parameters_after_steps(name, foreach, wrap):
    torch.manual_seed(0)
    parameters = [torch.nn.Parameter(torch.randn(shape)) for shape in [(4, 3), (2, 5)]]
    options = OPTIONS.get(name, {}) | ({} if foreach is None else {"foreach": foreach})
    optimizer = getattr(torch.optim, name)(parameters, lr=0.1, **options)
    step = wrap(lambda: optimizer.step())
    for _ in range(3):
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        step()
    return parameters


@pytest.mark.parametrize(("name", "foreach"), CASES)
def test_a_compiled_step_matches_eager(compiled, name, foreach):
    with polywell.torch.record() as report:
        actual = parameters_after_steps(name, foreach, compiled)
    # In PyTorch 2.10, Dynamo itself rounds Muon's scaled update to bf16, whatever the back end.
    judge = partial(torch.compile, backend="aot_eager") if name == "Muon" else lambda step: step
    assert_close(actual, parameters_after_steps(name, foreach, judge))
    assert any(graph.launches for graph in report.graphs)
