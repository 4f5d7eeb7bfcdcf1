"""A draw depends on the generator's state and on its place in the program, and on nothing else."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import polywell.torch
from polywell.torch import draws

EYE = torch.eye(8)


def three_dropouts(x):
    return F.dropout(x) + F.dropout(F.dropout(x @ EYE) @ EYE)


def seeded(function, *arguments, seed=1):
    """The result, and the next number of the generator."""
    torch.manual_seed(seed)
    return function(*arguments), torch.rand(())


def assert_same(a, b):
    assert_close(a, b, rtol=0, atol=0)


def assert_training_draws_as_inference_does(function):
    x = torch.ones(8, 8, requires_grad=True)
    with torch.no_grad():
        inference = seeded(function, x)
    training = seeded(function, x)
    assert_same(training, inference)
    training[0].sum().backward()
    return training[0].detach(), x.grad


class SavesNoise(torch.autograd.Function):
    """Its draw is dead code in inference."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(torch.rand_like(x))
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0]


class DrawsInBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * (1 + torch.rand(8, 8))


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_a_checkpoint_around_the_graph_recomputes_the_same_masks(compiled, use_reentrant):
    x = torch.ones(8, 8, requires_grad=True)
    y = checkpoint(compiled(three_dropouts), x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert_same(x.grad, y.detach())
    assert len(y.unique()) == 4


def test_a_checkpoint_within_the_graph_changes_no_draw_and_stays_fused(compiled):
    inside = compiled(lambda x: checkpoint(three_dropouts, x, use_reentrant=False))
    with polywell.torch.record() as report:
        y, gradient = assert_training_draws_as_inference_does(inside)
    assert_same(gradient, y)
    assert_same(y, seeded(compiled(three_dropouts), torch.ones(8, 8))[0])
    assert report.coverage == 1
    assert report.graphs[-1].fused["native_dropout"] == 3


@pytest.mark.parametrize("budget", [0, 0.1])
def test_a_memory_budget_recomputes_the_same_masks(compiled, budget):
    with torch._functorch.config.patch(activation_memory_budget=budget):
        y, gradient = assert_training_draws_as_inference_does(compiled(three_dropouts))
    assert_same(gradient, y)


@pytest.mark.parametrize(
    "function",
    [
        SavesNoise.apply,
        lambda x: F.dropout(SavesNoise.apply(x)),
        DrawsInBackward.apply,
        lambda x: F.dropout(x) + torch.randperm(8) + F.dropout(x),
        lambda x: (torch.randperm(8), x * torch.randperm(8))[1],
    ],
)
def test_the_generator_advances_alike_in_training_and_inference(compiled, function):
    assert_training_draws_as_inference_does(compiled(lambda x: function(x)))


def test_backward_draws_afresh_beside_a_recomputed_mask(compiled):
    def function(x):
        return checkpoint(F.dropout, DrawsInBackward.apply(x), use_reentrant=False)

    x = torch.ones(8, 8, requires_grad=True)
    with polywell.torch.record() as report:
        y = compiled(function)(x)
        first, second = (torch.autograd.grad(y.sum(), x, retain_graph=True)[0] for _ in range(2))
    assert_same(first != 0, y != 0)
    assert_same(second != 0, y != 0)
    assert not torch.equal(first, second)
    assert report.coverage == 1


def test_neither_dead_code_nor_regions_move_a_draw(compiled):
    def both(x):
        return torch.randn_like(x), torch.rand_like(x)

    x = torch.ones(8, 8)
    expected = seeded(compiled(lambda x: both(x)), x)
    assert_same(seeded(compiled(lambda x: both(x)[1]), x), (expected[0][1], expected[1]))
    apart = compiled(lambda x: (first := torch.randn_like(x) @ EYE, torch.rand_like(first)))
    assert_same(seeded(apart, x), expected)


def test_all_draws_differ_also_past_the_limit_of_one_key(compiled, monkeypatch):
    monkeypatch.setattr(draws, "_OPS_PER_KEY", 2)
    noise = compiled(lambda: torch.stack([torch.randn(4, dtype=torch.float64) for _ in range(5)]))
    assert len(torch.cat([noise(), noise()]).unique()) == 40


def test_the_simulator_reads_the_key_that_the_cpu_does():
    def noise(**flags):
        function = torch.compile(three_dropouts, backend="polywell", **flags)
        return [seeded(function, torch.ones(8, 8), seed=seed)[0] for seed in (1, 2)]

    torch.compiler.reset()
    simulated = noise(options={"device": "sim"})
    assert_same(simulated, noise())
    assert not torch.equal(*simulated)


def test_a_nested_region_keeps_its_own_draws(compiled):
    inner = torch.compiler.nested_compile_region(lambda x: F.dropout(x) * 1)
    x = torch.ones(8, 8, requires_grad=True)
    y = compiled(lambda x: F.dropout(inner(inner(x))), fullgraph=True)(x)
    y.sum().backward()
    assert_same(x.grad, y.detach())
