"""Subgraphs, and sizes and numbers that are known only at run time."""

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops import scan
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import polywell.torch


def left_by(report):
    return {op for graph in report.graphs for op, _ in graph.left}


def with_gradient(function, x, *others):
    x = x.clone().requires_grad_()
    y = function(x, *others)
    return y, torch.autograd.grad(y.square().sum(), x)


def test_a_nested_region_is_compiled_once_for_all_of_its_calls(compiled):
    block = torch.compiler.nested_compile_region(lambda x: (x.sin() * 2).softmax(-1))

    def function(x):
        return block(block(block(x + 1)))

    x = torch.randn(4, 6)
    with polywell.torch.record() as report:
        assert_close(compiled(function, fullgraph=True)(x), function(x))
        assert_close(with_gradient(compiled(function), x), with_gradient(function, x))
    assert not left_by(report)
    assert report.graphs[0].fused["sin"] == 1


def test_dropout_in_a_nested_region_draws_anew_and_backward_sees_its_masks(compiled):
    block = torch.compiler.nested_compile_region(lambda x: F.dropout(x))
    x = torch.ones(999, requires_grad=True)
    with polywell.torch.record() as report:
        y = compiled(lambda x: block(block(x * 1)), fullgraph=True)(x)
        y.sum().backward()
    assert 0.2 < (y > 0).float().mean() < 0.3
    assert_close(x.grad, y.detach())
    assert not left_by(report)


@pytest.mark.parametrize("dynamic", [False, True])
def test_both_branches_of_a_cond(compiled, dynamic):
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.cos().softmax(0), (x,))

    ours = compiled(function, fullgraph=True, dynamic=dynamic)
    with polywell.torch.record() as report:
        for x in (torch.rand(3, 5), -torch.rand(3, 5)):
            expected = with_gradient(
                lambda x: x.sin() * 2 if x.sum() > 0 else x.cos().softmax(0), x
            )
            assert_close(with_gradient(ours, x), expected)
    assert not left_by(report)
    assert {"sin", "cos"} <= report.graphs[0].fused.keys()


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_a_while_loop(compiled, steps):
    def function(x, n):
        start = torch.tensor(0), x
        return torch.while_loop(lambda k, y: k < n, lambda k, y: (k + 1, y * 2 + k), start)[1]

    x = torch.randn(3, 5)
    with polywell.torch.record() as report:
        y = compiled(function, fullgraph=True)(x, torch.tensor(steps))
    assert_close(y, x * 2**steps + 2**steps - steps - 1)
    assert y.data_ptr() != x.data_ptr()
    assert not left_by(report)
    assert report.graphs[0].fused["mul"] == 1


def test_the_body_of_a_scan(compiled):
    def function(xs):
        return scan(lambda h, x: (h * 0.5 + x, h + x), torch.zeros(5), xs)[0]

    xs = torch.randn(3, 5)
    with polywell.torch.record() as report:
        assert_close(compiled(function, fullgraph=True)(xs), xs[0] / 4 + xs[1] / 2 + xs[2])
    assert not left_by(report)
    assert report.graphs[0].fused["mul"] == 1


def test_an_unbacked_batch_takes_one_graph_for_every_size(compiled):
    def function(x):
        return (x.sin() + 1).sum(-1), x.t() * x.shape[0]

    ours = compiled(function, fullgraph=True)
    with polywell.torch.record() as report:
        for rows in (5, 1, 0, 9):
            x = torch.randn(rows, 8)
            torch._dynamo.decorators.mark_unbacked(x, 0)
            assert_close(ours(x), function(x))
    assert len(report.graphs) == 1
    assert not left_by(report)


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def test_sizes_and_numbers_that_come_from_data(compiled):
    def function(x, n):
        found = (x > 0).nonzero()
        count = n.item()
        torch._check(count >= 0)
        return (found * 2 + 1).sum(0), torch.arange(count) * 2, x * found.shape[0]

    ours = compiled(function, fullgraph=True)
    with polywell.torch.record() as report:
        for x, n in [(torch.randn(4, 6), 3), (-torch.ones(4, 6), 0), (torch.eye(4, 6), 1)]:
            assert_close(ours(x, torch.tensor(n)), function(x, torch.tensor(n)))
    assert left_by(report) == {"nonzero", "_local_scalar_dense"}


def test_sizes_that_come_by_floats(compiled):
    def function(x):
        return F.interpolate(x, scale_factor=1.5, mode="bilinear")

    ours = compiled(function, dynamic=True)
    with polywell.torch.record() as report:
        for side in (8, 11):
            x = torch.randn(2, 3, side, side + 1)
            assert_close(with_gradient(ours, x), with_gradient(function, x), atol=1e-4, rtol=1e-5)
    assert len(report.graphs) == 2
    assert not left_by(report)


def test_checkpointed_dropout_is_fused_and_draws_the_same_mask(compiled):
    x = torch.ones(999, requires_grad=True)
    block = compiled(lambda x: checkpoint(lambda x: F.dropout(x * x), x, use_reentrant=False))
    with polywell.torch.record() as report:
        y = block(x)
        y.sum().backward()
    assert_close(x.grad, 2 * y.detach())
    assert not left_by(report)


def test_the_report_counts_a_random_op_that_pytorch_runs_again(compiled):
    x = torch.ones(9, requires_grad=True)
    block = compiled(
        lambda x: checkpoint(lambda x: x * torch.poisson(x.detach()), x, use_reentrant=False)
    )
    with polywell.torch.record() as report:
        block(x).sum().backward()
    assert all(graph.left for graph in report.graphs)
    assert report.coverage < 1
