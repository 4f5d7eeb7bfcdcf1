"""Which products and attention the back end takes."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import polywell.torch


def report_of(function, *arguments, dynamic=None, **options):
    torch.compiler.reset()
    ours = torch.compile(function, backend="polywell", options=options, dynamic=dynamic)
    with polywell.torch.record() as report:
        assert_close(
            ours(*arguments), function(*arguments), check_stride=True, atol=1e-4, rtol=1e-4
        )
    return report.graphs[0]


def layer(x, w, b):
    return F.linear(x, w, b).relu()


def operands(rows, width):
    return torch.randn(rows, width), torch.randn(width, width) / width**0.5, torch.randn(width)


def test_a_chain_of_small_products_is_one_region(compiled):
    def chain(x, w, b):
        for _ in range(5):
            x = layer(x, w, b)
        return x

    arguments = operands(4, 16)
    with polywell.torch.record() as report:
        assert_close(compiled(chain)(*arguments), chain(*arguments))
    assert (len(report.graphs[0].regions), report.graphs[0].left) == (1, {})


@pytest.mark.parametrize(
    ("rows", "settings", "is_taken"),
    [
        (2, {}, True),
        (256, {}, False),
        (2, {"dynamic": True}, False),  # Its rows may grow.
        (2, {"products": "library"}, False),
        (256, {"products": "generated"}, True),
        (256, {"batch_invariant": True}, True),
    ],
)
def test_a_product_is_taken_where_a_kernel_would_be_generated(rows, settings, is_taken):
    graph = report_of(layer, *operands(rows, 256), **settings)
    assert [why for _, why in graph.left] == ([] if is_taken else ["a matrix product"])


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(("queries", "is_taken"), [(1, True), (160, False)])
def test_attention_of_few_queries_is_taken(device, queries, is_taken, is_masked):
    def attend(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    q, (k, v) = torch.randn(2, 4, queries, 32), torch.randn(2, 2, 2, 96, 32)
    mask = torch.rand(2, 1, queries, 96) < 0.5 if is_masked else None
    graph = report_of(attend, q, k, v, mask, **({"device": "sim"} if device == "sim" else {}))
    assert {why for _, why in graph.left} == (set() if is_taken else {"attention"})


def test_attention_that_is_trained_keeps_pytorchs_kernel():
    q = torch.randn(1, 2, 3, 8, requires_grad=True)
    graph = report_of(lambda q: F.scaled_dot_product_attention(q, q, q, is_causal=True), q)
    assert {why for _, why in graph.left} == {"attention"}


@pytest.mark.parametrize("heads", [4, 2])
@pytest.mark.parametrize("masking", ["none", "causal", "mask"])
def test_short_attention_on_a_cpu_is_two_products(heads, masking):
    mask = torch.rand(2, 1, 40, 48) < 0.5
    mask[0, 0, 3] = False  # A query without a key.

    def attend(q, k, v):
        given = {"causal": {"is_causal": True}, "mask": {"attn_mask": mask}}.get(masking, {})
        return F.scaled_dot_product_attention(q.transpose(1, 2), k, v, enable_gqa=True, **given)

    def results(function):
        y = function(*operands)
        return y, torch.autograd.grad(y.square().sum(), operands)

    operands = [torch.randn(2, 40, 4, 16), *torch.randn(2, 2, heads, 48, 16).unbind()]
    operands = [each.requires_grad_() for each in operands]
    torch.compiler.reset()
    with polywell.torch.record() as report:
        ours, theirs = results(torch.compile(attend, backend="polywell")), results(attend)
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    assert ours[0].stride() == theirs[0].stride()
    assert {op for graph in report.graphs for op, _ in graph.left} == {"bmm"}


def test_pytorchs_products_read_views_at_any_offset():
    def function(x, w):
        return (x * 2)[3:].t()[1:] @ w[1:, ::2], w[2:]

    w = torch.randn(40, 12)[2:]
    report_of(function, torch.randn(40, 9), w, products="library")
