"""The back end's own work grows with the graph, and its stack does not."""

import sys

import pytest
import torch
from torch.testing import assert_close

import polywell.torch
from polywell.torch import compiler


def test_a_chain_of_views_longer_than_the_stack(compiled):
    def function(x):
        for _ in range(sys.getrecursionlimit() + 1):
            x = x.transpose(0, 1)
        return x + 1, x @ torch.ones(2, 2)

    x = torch.randn(2, 3)
    assert_close(compiled(function)(x), function(x))


def foreach(count):
    def function(xs):
        torch._foreach_add_(xs, torch._foreach_mul(xs, 2))
        return xs

    return function, lambda: [[torch.ones(3) for _ in range(count)]]


def cat(count):
    return lambda xs: torch.cat(xs) + 1, lambda: [[torch.ones(3) * k for k in range(count)]]


def recurrence_over_an_unbind(count):
    def function(xs, h, w):
        for x in xs.unbind():
            h = (h @ w + x).tanh()
        return h

    return function, lambda: [torch.linspace(-1, 1, count * 2).view(-1, 2), *torch.eye(2)[:1], W]


def recurrence_over_slices(count):
    def function(xs, h, w):
        for _ in range(count):
            h, xs = (h @ w + xs[0]).tanh(), xs[1:]
        return h

    return function, recurrence_over_an_unbind(count)[1]


W = torch.tensor([[0.5, 0.1], [-0.2, 0.3]])


def python_calls_of(family, count, monkeypatch):
    """Those that compile the ATen graph and run it once."""
    calls = 0

    def counted(function):
        def tally(frame, event, argument):
            nonlocal calls
            calls += 1

        def run(*arguments):
            sys.setprofile(tally)
            try:
                return function(*arguments)
            finally:
                sys.setprofile(None)

        return run

    function, arguments = family(count)
    torch.compiler.reset()
    with monkeypatch.context() as patch, polywell.torch.record() as report:
        patch.setattr(compiler, "rewrite", counted(compiler.rewrite))
        patch.setattr(compiler.CompiledGraph, "__call__", counted(compiler.CompiledGraph.__call__))
        actual = torch.compile(function, backend="polywell")(*arguments())
    assert_close(actual, function(*arguments()))
    assert report.coverage == 1
    return calls


@pytest.mark.parametrize(
    "family", [foreach, cat, recurrence_over_an_unbind, recurrence_over_slices]
)
def test_the_work_in_python_is_linear(family, monkeypatch):
    small, large = (python_calls_of(family, count, monkeypatch) for count in (40, 160))
    assert large < 5 * small
