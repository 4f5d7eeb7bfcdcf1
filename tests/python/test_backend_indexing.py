"""torch.compile on indexed reads and writes, scans, orders and windows."""

import pytest
import torch
import torch.nn.functional as F
from oldest import fails_in_oldest
from torch.testing import assert_close

import polywell.torch


def function_of(body, parameters="x, i"):
    scope = {"torch": torch, "F": F}
    exec(f"def function({parameters}):\n    {body}", scope)
    return scope["function"]


def operands(rows=5, columns=6):
    return torch.randn(2, 4, rows, columns), torch.tensor([3, 0, 3])


def left_by(report):
    return {op: why for graph in report.graphs for op, why in graph.left}


def with_gradient(function, x, i):
    x = x.clone().requires_grad_()
    y = function(x, i)
    weights = torch.arange(y.numel()).reshape(y.shape) % 7 - 2.0
    return y, torch.autograd.grad(y, x, weights)


@pytest.mark.parametrize(
    "expression",
    [
        "x[:, i, :, i - 4]",
        "x.index_add(1, i, x[:, 1:], alpha=2).index_fill(3, i, 7)",
        "x.scatter_reduce(2, i.expand(2, 4, 5, 3), x.sin()[..., :3], 'amax')",
        "F.embedding(i, x[0, 0], padding_idx=0, scale_grad_by_freq=True)",
        "x.diagonal(1, 3, 1) * 2",
        "x.cumsum(2) + x.cummax(3)[0] + x.logcumsumexp(1)",
        "x.sort(2, descending=True)[0].topk(2)[0]",
        "x.unfold(3, 3, 2).sum(-1)",
        "F.unfold(x, 2, padding=1)",
        "F.max_pool2d(x, 3, 2, 1)",
        "F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)",
        "F.adaptive_avg_pool2d(x, (7, 4)) + F.adaptive_max_pool2d(x, (7, 4))",
        "F.interpolate(x, scale_factor=2) + F.interpolate(x, (10, 12), mode='bilinear')",
    ],
)
def test_an_op_and_its_gradient_are_taken(compiled, expression):
    function, given = function_of(f"return {expression}"), operands()
    with polywell.torch.record() as report:
        assert_close(with_gradient(compiled(function), *given), with_gradient(function, *given))
    assert not left_by(report)


@pytest.mark.parametrize(
    "expression",
    [
        "F.one_hot(i, 5), torch.bucketize(x, i.sort()[0]), x.argsort(dim=1, stable=True)",
        "F.embedding_bag(i, x[0, 0], torch.arange(2), mode='max')",
        "F.conv2d(x, x[0, :, None, :3, :2], x[1, :, 0, 0], padding=1, groups=4)",
        "F.conv1d(x[:, :, 0], x.reshape(-1, 1, 2)[:8], stride=2, groups=4)",
        "F.interpolate(x, scale_factor=2), F.interpolate(x, (7, 9), mode='bilinear')",
        "x.index_put((x > 0,), x[0, 0, 0, 0])",
    ],
)
def test_an_op_is_taken_in_inference_mode(compiled, expression):
    function, given = function_of(f"return {expression}"), operands()
    with torch.inference_mode(), polywell.torch.record() as report:
        assert_close(compiled(function)(*given), function(*given))
    assert report.graphs and not left_by(report)


@fails_in_oldest("guards on the remainder of a pooled size")
def test_dynamic_shapes_compile_one_graph(compiled):
    function = function_of(
        "y = F.avg_pool2d(F.max_pool2d(x, 3, 2, 1), 2).cumsum(3).sort(2)[0]\n"
        "    return y.index_add(1, i, y[:, 1:])"
    )
    dynamic = compiled(function, dynamic=True)
    with polywell.torch.record() as report:
        for given in (operands(13, 18), operands(22, 15)):
            assert_close(with_gradient(dynamic, *given), with_gradient(function, *given))
    assert [graph.kind for graph in report.graphs] == ["forward", "backward"]
    assert not left_by(report)


@pytest.mark.parametrize(
    ("expression", "op", "reason"),
    [
        ("F.conv2d(x, x[:, :, :2, :2])", "convolution", "a convolution"),
        ("F.conv2d(x[:, :1], x[:, :1, :2, :2])", "convolution", "a convolution"),
        ("F.conv_transpose2d(x, x[0, :, None], groups=4)", "convolution", "a convolution"),
        ("F.avg_pool2d(x.long(), 2)", "avg_pool2d", "it averages integers"),
        ("x.index_put((torch.arange(2) > 0, i[:1]), x[0, 0])", "index_put", "depends on a mask"),
        ("x.index_put((torch.arange(2) >= 0,), x * 2)", "index_put", "depends on a mask"),
    ],
)
def test_what_polywell_would_do_worse_or_otherwise_is_left(compiled, expression, op, reason):
    function, given = function_of(f"return {expression}"), operands()
    with polywell.torch.record() as report:
        assert_close(compiled(function)(*given), function(*given))
    assert reason in left_by(report)[op]


def test_multinomial_follows_its_weights_and_the_seed(compiled):
    sample = compiled(lambda weights: torch.multinomial(weights, 4000, replacement=True))
    weights = torch.tensor([1.0, 0, 3])
    with polywell.torch.record() as report:
        torch.manual_seed(1)
        first, second = sample(weights), sample(weights)
    torch.manual_seed(1)
    assert torch.equal(sample(weights), first) and not torch.equal(first, second)
    assert_close(first.bincount() / 4000, weights / 4, rtol=0.1, atol=0)
    assert not left_by(report)


def cache_and_token():
    return torch.randn(2, 3, 500, 8), torch.randn(2, 3, 2, 8), torch.tensor([41, 7])


def check_write(compiled, bytes_moved, body, **flags):
    """The compiled function writes as eager does, and moves a small part of the cache."""
    function, ours = function_of(body, "cache, k, position"), cache_and_token()
    theirs = [each.clone() for each in ours]
    with polywell.torch.record() as report:
        # A product reads all of the cache, and is left out of the count.
        result = compiled(function, options={"products": "library"}, **flags)(*ours)
        assert_close((result, ours[0]), (function(*theirs), theirs[0]))
    (graph,) = report.graphs
    assert left_by(report).keys() <= {"bmm"}
    moved = sum(bytes_moved(region.graph_text) for region in graph.regions)
    assert 0 < moved < ours[0].nbytes / 50


@pytest.mark.parametrize(
    "body",
    [
        "cache[:, :, position] = k",
        "cache[1, :, position] = k[0] * 2",
        "cache[:, :2, position] = k[:, :2]",
        "cache.index_copy_(2, position, k)",
        "cache.index_add_(2, position, k)",
        "cache.scatter_(2, position[:, None].expand(k.shape), k)",
        "cache.scatter_(2, position[:1].expand(2, 3, 1, 8), 0.5)",
        "cache[:, :, 30:32] = k",
        "cache[:, :, -1] += k[:, :, 0]",
        "return cache.index_copy_(2, position, k)",
        "cache[:, :, position] = k; return k @ cache.mT",
    ],
)
def test_a_write_to_a_cache_moves_only_what_changes(compiled, bytes_moved, body):
    check_write(compiled, bytes_moved, body)


def test_so_does_one_with_dynamic_shapes(compiled, bytes_moved):
    body = "cache[:, :, position] = k; return k @ cache.mT"
    check_write(compiled, bytes_moved, body, dynamic=True)


def test_a_result_that_was_copied_into_an_argument_stays_apart_from_it(compiled):
    function = function_of("y = x.index_fill(1, i, 0); x.copy_(y); return y")
    x, i = operands()
    y = compiled(function)(x, i)
    assert torch.equal(x, y) and x.data_ptr() != y.data_ptr()


def test_what_backward_needs_of_a_written_argument_outlasts_the_next_write(compiled):
    step = compiled(lambda state, w: (state.add_(1) * 2).sin() * w)
    state, w = torch.zeros(4), torch.ones(4, requires_grad=True)
    first, second = step(state, w), step(state, w)
    (first + second).sum().backward()
    assert_close(w.grad, (first + second).detach())
