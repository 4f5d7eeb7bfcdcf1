"""torch.compile takes all of what models use beside products, and gives eager's strides."""

import math

import pytest
import torch
import torch.nn.functional as F
from oldest import fails_in_oldest
from test_backend_indexing import function_of, left_by, operands, with_gradient
from torch.testing import assert_close

import polywell.torch

BAGS = "F.embedding_bag(torch.cat([i, i - i // 2]), x[0, 0], torch.arange(4) // 2 * 2, "
TRAINED = [
    BAGS + "mode='sum')",
    BAGS + "mode='sum', per_sample_weights=x[1, 1, 1, :6], padding_idx=0)",
    BAGS + "mode='mean', padding_idx=2)",
    BAGS + "mode='max', padding_idx=3)",
    "F.embedding_bag(i, x[0, 0], torch.arange(3) * 3 // 2, mode='max', include_last_offset=True)",
    "F.embedding_bag(i[None], x[0, 0].floor(), mode='max') + F.embedding_bag(i[None], x[0, 1])",
    "F.pad(x, (3, 2, -1, 4), 'reflect')",
    "F.pad(x, (7, -2, 0, 1, 1, 2), 'replicate')",
    "F.pad(x, (1, 2, 2, 0), 'circular')",
    "F.conv2d(x, x[0, :, None, :3, :2], x[1, :, 0, 0], padding=1, groups=4)",
    "F.conv1d(x[:, :, 0], x.detach()[0, :, :1, :4], padding=3, groups=4)",
    "F.interpolate(x, scale_factor=1.5, mode='bilinear')",
    "F.interpolate(x, scale_factor=0.7, mode='bilinear', align_corners=True)",
    "F.interpolate(x, (x.size(2) + 3, 11), mode='bilinear')",
    "F.interpolate(x, (x.size(2) + 3, 11))",
    "F.adaptive_avg_pool3d(x, (3, 2, 4)) + F.adaptive_max_pool3d(x, (3, 2, 4))",
    "F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)",
    "x.repeat_interleave(torch.cat([i, i[:1]]), dim=1, output_size=9)",
    "x.masked_scatter(x > 0, x * 2)",
]
STRIDED = [
    "(x * 2).as_strided((3, 4), (2, 7), 5) + 1",
    "(x.mT * 2).as_strided((3, 4), (1, 1)) + 1",
    "(x * 2)[1].as_strided((2, 3), (7, 2), 125) + (x * 2)[1].as_strided((3,), (5,))",
    "(x * 1).as_strided_scatter(x[0, 0, :3, :4], (3, 4), (2, 9), 5) * 3",
    "(x * 1).as_strided_scatter(x[0, 0, :3, :2], (3, 2), (2, 3), 1) * 3",
]
WITHOUT_GRADIENTS = [
    "(x.mT * 2).as_strided_scatter(x[0, 0, :3, :4], (3, 4), (2, 9), 5)",
    "x.median(), x.double().median(), x.log().median(), x.log().nanmedian(), (i - 9).median()",
    "torch.histc(x, 7, -1, 2), torch.histc(x, 5)",
    "torch.tril_indices(x.size(2), x.size(3), -1), torch.triu_indices(x.size(3), 4, 1)",
    "torch.isin(x.long(), i), torch.isin(i, x.long() * 3, invert=True), torch.isin(3, i)",
    "torch.linspace(-1, 3, x.size(3)) + torch.eye(x.size(3)), torch.logspace(0, 1, 4)",
    "torch.nonzero_static(x > 2, size=9), F.pdist(x[0, 0])",
    "torch._foreach_norm([x, x[0]], 1), torch.ops.aten._foreach_max([x, x[0]])",
    pytest.param(
        "torch._foreach_addcdiv([x, x[0]], [x, x[1]], [x, x[0]], (i[:2] + 1).float())",
        marks=fails_in_oldest("cannot trace a tensor of scalars"),
    ),
]


def check_taken(ours, theirs):
    with polywell.torch.record() as report:
        assert_close(ours(), theirs(), rtol=1e-4, atol=1e-4, equal_nan=True)
    assert not left_by(report) and all(graph.regions for graph in report.graphs)
    return [graph.kind for graph in report.graphs]


@pytest.mark.parametrize("expression", TRAINED + STRIDED)
def test_an_op_and_its_gradient_are_taken(compiled, expression):
    function, given = function_of(f"return {expression}"), operands()
    ours = compiled(function, fullgraph=True)
    check_taken(lambda: with_gradient(ours, *given), lambda: with_gradient(function, *given))


@pytest.mark.parametrize("expression", WITHOUT_GRADIENTS)
def test_an_op_without_a_gradient_is_taken(compiled, expression):
    function, given = function_of(f"return {expression}"), operands()
    check_taken(lambda: compiled(function, fullgraph=True)(*given), lambda: function(*given))


@pytest.mark.parametrize(
    "expression",
    [
        each if "bilinear" in each else pytest.param(each, marks=pytest.mark.long)
        for each in TRAINED
    ],
)
def test_so_it_is_with_dynamic_shapes(compiled, expression):
    function = function_of(f"return {expression}")
    ours, sizes = compiled(function, dynamic=True), [operands(10, 13), operands(14, 9)]
    check_taken(
        lambda: [with_gradient(ours, *given) for given in sizes],
        lambda: [with_gradient(function, *given) for given in sizes],
    )


@pytest.mark.parametrize(
    ("expression", "op", "reason"),
    [
        ("(x * 2)[:, 1].as_strided((3,), (2,)) + 1", "as_strided", "not dense"),
        ("(x * 2)[0].as_strided((3,), (70,)) + 1", "as_strided", "outside its operand"),
        ("x.as_strided((3,), (2,), 1) + 1", "as_strided", "storage offset"),
        (BAGS + "scale_grad_by_freq=True)", "_embedding_bag_backward", "frequency"),
    ],
)
def test_what_polywell_would_do_otherwise_is_left(compiled, expression, op, reason):
    function, given = function_of(f"return {expression}"), operands()
    with polywell.torch.record() as report:
        assert_close(with_gradient(compiled(function), *given), with_gradient(function, *given))
    assert reason in left_by(report)[op]


def test_a_cpu_leaves_only_the_gradient_of_a_strided_convolution(compiled, device):
    convolution = "F.conv2d(x, x.flatten(0, 1)[:, None, :2, :3], None, (2, 3), (3, 0), (2, 1), 4)"
    function, given = function_of(f"return {convolution}"), operands()
    with polywell.torch.record() as report:
        ours = with_gradient(compiled(function, fullgraph=True), *given)
    assert_close(ours, with_gradient(function, *given), rtol=1e-4, atol=1e-4)
    assert list(left_by(report)) == (["convolution_backward"] if device == "cpu" else [])


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_pytorch_makes_a_sparse_gradient_from_what_our_bags_record(compiled, mode):
    def gradient(wrap):
        ids, offsets = torch.tensor([3, 0, 3, 1, 2]), torch.tensor([0, 2, 2])
        table = torch.arange(20.0).reshape(5, 4).requires_grad_()
        bags = wrap(lambda: F.embedding_bag(ids, table, offsets, mode=mode, sparse=True))()
        return torch.autograd.grad(bags, table, bags.detach())[0].to_dense()

    with polywell.torch.record() as report:
        assert_close(gradient(compiled), gradient(lambda function: function))
    assert "_embedding_bag" in report.graphs[0].fused


def test_clipping_and_adamw_without_foreach_are_taken(compiled):
    def stepped(wrap):
        parameters = [torch.nn.Parameter(torch.ones(size)) for size in (3, 5)]
        for each in parameters:
            each.grad = torch.arange(each.numel()) - 1.5
        optimizer = torch.optim.AdamW(parameters, lr=0.1, foreach=False)
        norm = wrap(lambda: torch.nn.utils.clip_grad_norm_(parameters, 1, foreach=True))()
        wrap(lambda: optimizer.step())()
        return norm, parameters, [each.grad for each in parameters]

    check_taken(lambda: stepped(compiled), lambda: stepped(lambda function: function))


@pytest.mark.parametrize(
    ("expression", "mean", "std"),
    [
        ("torch.bernoulli(x / 10)", 0.2, 0.4),
        ("torch.empty_like(x).bernoulli_(x[:1] / 10)", 0.2, 0.4),
        ("torch.empty_like(x).uniform_(1, 4)", 2.5, 0.75**0.5),
        ("torch.empty_like(x).normal_(1, 3)", 1, 3),
        ("torch.normal(x, x * 2)", 2, 4),
        ("torch.normal(1.0, x) + torch.normal(x, 1.5) + torch.normal(0, 0, x.shape)", 3, 2.5),
        ("torch.empty_like(x).exponential_(4)", 0.25, 0.25),
        ("torch.randint_like(x, 3, 5) + torch.randint_like(x, 2)", 4, 0.5**0.5),
    ],
)
def test_a_draw_follows_its_distribution_and_the_seed(compiled, expression, mean, std):
    draw, x = compiled(function_of(f"return {expression}", "x")), torch.full((20_000,), 2.0)
    with polywell.torch.record() as report:
        torch.manual_seed(1)
        first, second = draw(x), draw(x)
    torch.manual_seed(1)
    assert torch.equal(draw(x), first) and not torch.equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((mean, std), abs=std / 30)
    assert not left_by(report)


def test_a_narrow_uniform_number_stays_below_its_end(compiled):
    x = torch.empty(5000, dtype=torch.bfloat16)
    values = compiled(lambda x: torch.empty_like(x).uniform_(1, 1.1))(x)
    assert values.min() == 1 and values.max() < 1.1


@pytest.mark.parametrize(
    "body",
    [
        "return x.roll(1, 2), x.roll((1, -2), (1, 3)), x.roll(5, 2), x.roll(3)",
        "return x[None].contiguous(memory_format=torch.channels_last_3d).roll(1, 2)",
        "return x.roll(1, 2).flatten(1), x.mT.roll(1, 2), x[:, :2].roll(1, 3)",
        "return F.pad(x, (1, 2, 2, 1), 'reflect'), F.pad(x, (1, 2, 2, 1), 'replicate')",
        "return F.pad(x[0], (1, 2), 'reflect'), F.pad(x[0], (1, 2, 2, 1), 'reflect')",
        "return F.pad(x, (1,) * 6, 'reflect'), F.pad(x[:, :3], (1,) * 4, 'reflect')",
        "return F.pad(x[None].to(memory_format=torch.channels_last_3d), (1,) * 6, 'reflect')",
        "return (x * 2).zero_(), x.clone().zero_() + 1",
        "y = x * 2; y[:, 1:3].zero_(); return y",
        "return F.logsigmoid(x)",
    ],
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_channels_last_results_have_the_strides_of_eager(compiled, body, requires_grad):
    function = function_of(body, "x")
    x = operands()[0].to(memory_format=torch.channels_last).requires_grad_(requires_grad)
    with polywell.torch.record() as report:
        assert_close(compiled(function)(x), function(x), check_stride=True)
    assert not left_by(report)


@pytest.mark.parametrize(
    "expression",
    [
        "x.digamma()",
        "x.clamp(max=1e30).polygamma(2)",
        "x.abs().polygamma(1), x.abs().clamp(max=1e30).polygamma(16)",
        "x.i0(), torch.special.i1(x), torch.special.i0e(x), torch.special.i1e(x)",
        "torch.special.erfcx(x), torch.special.ndtri(x), torch.special.ndtri(x**19)",
    ],
)
def test_a_special_function_is_accurate_far_from_the_origin_too(compiled, expression):
    function = function_of(f"return {expression}", "x")
    sizes = torch.logspace(-15, 3, 500, dtype=torch.float64)[:-1]
    edges = torch.tensor([0, -0.0, -3, 12, 20, 1e30, math.inf, math.nan])
    x = torch.cat([sizes, -sizes, edges])
    with polywell.torch.record() as report:
        assert_close(compiled(function)(x), function(x), rtol=1e-9, atol=0, equal_nan=True)
    assert not left_by(report)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_frexp_and_nextafter_are_exact_at_the_edges(compiled, dtype):
    function = function_of("return *x.frexp(), x.nextafter(x[:, None])", "x")
    limits = torch.finfo(dtype)
    sizes = [0, limits.tiny * limits.eps, limits.tiny, 1, 3, limits.max, math.inf, math.nan]
    x = torch.tensor([*sizes, *(-size for size in sizes)], dtype=dtype)
    with polywell.torch.record() as report:
        assert_close(compiled(function)(x), function(x), rtol=0, atol=0, equal_nan=True)
    assert not left_by(report)
