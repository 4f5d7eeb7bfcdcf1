"""Code written for PyTorch or NumPy traces as it is."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

import polywell as pw


def function_of(body):
    scope = {"torch": torch, "F": torch.nn.functional, "np": np, "pw": pw}
    exec(f"def function(x, w, i):\n    {body}", scope)
    return scope["function"]


def operands():
    generator = torch.Generator().manual_seed(0)
    x, w = (torch.randn(rows, 6, generator=generator) for rows in (4, 5))
    return x, w, torch.tensor([2, 0, 3, 1])


@pytest.mark.parametrize(
    "body",
    [
        "return torch.where(x > 0, torch.exp(x), 0.5), torch.cat([x, w]), torch.softmax(x, 1)",
        "return F.gelu(x), F.silu(x), F.relu(x), F.logsigmoid(x), torch.special.expit(x)",
        "return F.softmax(x, dim=-1, dtype=torch.float64), F.threshold(x, 0.1, 2.0)",
        "return F.layer_norm(x, x.shape[-1:], w[0], w[1]), F.rms_norm(x, (6,), eps=1e-6)",
        "return F.linear(x, w), F.dropout(x, 0.5, training=False), F.pad(x, (1, 2), value=3)",
        "return F.cross_entropy(x, i), F.embedding(i, w), F.one_hot(i, x.size(0))",
        "return F.scaled_dot_product_attention(x[None], w[None], w[None], scale=x.size(1) ** -1.0)",
        "return torch.einsum('ik,jk->ij', x, w), torch.split(x, 2, 1), torch.t(x)",
        "return F.max_pool1d(x, 2, return_indices=True), torch.nn.GELU()(x)",
        "return torch.zeros_like(x, dtype=i.dtype), torch.sum(i, dtype=x.dtype) / torch.numel(x)",
        "n = x.size(0); return torch.tril(torch.ones(n, n)) * torch.arange(n), torch.eye(n)",
        "return torch.zeros(x.shape), torch.full(i.shape, 2.0), torch.ones(2, dtype=i.dtype)",
        "return x + torch.arange(6, device=x.device), x * torch.arange(9.0)[x.size(0)].item()",
        "return x.half(), x.bfloat16(), x.double(), x.long(), x.int(), x.bool(), i.float()",
        "return i.to(x), i.type_as(x), x.to(x.device, torch.int8), x.to(dtype=torch.half)",
        "return x.t() * x.size(0) / len(x) + x.dim() + x.numel() + x.size()[-1], x.mT",
        "return x.flatten().view_as(x), x[0].expand_as(w), x.T.reshape_as(x), x.view(torch.int32)",
        "return x.new_zeros(2, 3), i.new_ones((2,)), x.new_full(i.shape, 7), x.new_tensor([1, 2])",
        "return x.where(x > 0, w[0]), [row * 2 for row in x]",
        "return x.T.contiguous(memory_format=torch.contiguous_format)",
        "return x.max(1).values, torch.min(x, 1).indices, x.sort().indices, x.cummax(0).values",
        "values, indices = torch.topk(x, 2); return values, indices, torch.max(x, 1)[1]",
        "return x.add_(w[0], alpha=2).mul_(2).clamp_(min=0)",
        "x[1].copy_(w[0]); x[:, 2].zero_(); w.fill_(x[0, 0]); x[0, 1].add_(5); return x * 2",
        "y = x * 2; y.masked_fill_(x > 0, 1.5); w.index_copy_(0, i, y); y.copy_(w[1:]); return y",
        "total = x.sum(); same = total; total.mul_(2); return same",
        "x.float().relu_(); w.to(torch.float32).view(torch.int32).zero_()",
        "F.relu(x, inplace=True); torch.add(w, 1, out=w)",
        "torch._foreach_mul_([x, w], 2); torch.neg_(x)",
    ],
)
def test_it_does_what_pytorch_does(body):
    theirs, ours = operands(), operands()
    want, got = function_of(body)(*theirs), pw.fuse(function_of(body))(*ours)
    torch.testing.assert_close((got, *ours), (want, *theirs))


@pytest.mark.parametrize(
    "body",
    [
        "return np.exp(x), np.maximum(x, 0), np.float32(2) * x, np.float32(0) < x, np.power(x, 2)",
        "e = np.exp(x - x.max(axis=1, keepdims=True)); return e / e.sum(axis=1, keepdims=True)",
        "return x - x.min(axis=1)[:, None], x.max(axis=0).sum()",
        "return np.max(x, 1), np.var(x, axis=0), np.mean(x), np.cumsum(i), np.argmin(x, axis=1)",
        "return np.where(x > 0, x, w[0]), np.concatenate([x, w]), np.clip(x, 0, 1), np.flip(x)",
        "return x.astype(np.int8), x.astype('float64'), i.astype(x.dtype), x.transpose(), x.copy()",
        "np.add(x, 1, out=x); return (x * np.finfo(x.dtype).eps,)",
    ],
)
def test_it_does_what_numpy_does(body):
    theirs, ours = ([each.numpy() for each in operands()] for _ in range(2))
    want, got = function_of(body)(*theirs), pw.fuse(function_of(body))(*ours)
    for actual, expected in zip([*got, *ours], [*want, *theirs], strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, strict=True)


def test_the_results_of_a_call_keep_their_names():
    x = operands()[0]
    result = pw.fuse(lambda x: x.sort())(x)
    assert torch.equal(result.values, x.sort().values) and result.indices is result[1]
    assert tree_map(torch.neg, result).values.equal(-result.values)


def test_a_dtype_equals_its_counterparts():
    assert pw.f32 == torch.float32 and torch.bfloat16 == pw.bf16 and pw.i64 == np.int64
    assert np.dtype("f2") == pw.f16 and pw.boolean in (torch.int8, torch.bool)
    assert pw.f32 != torch.float16 and pw.f32 != np.complex64 and pw.f32 != pw.f64
    assert not pw.f32 != torch.float32
    assert {pw.f32: 1}[pw.f32] == 1


def test_sizes_stay_symbolic():
    fusion = pw.fuse(lambda x: x * torch.arange(x.size(0)) / x.numel())
    for length in (40, 43):
        torch.testing.assert_close(fusion(torch.ones(length)), torch.arange(length) / length)
    assert fusion.compilations == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("torch.median(x)", "no op for torch.median"),
        ("torch.linalg.svd(x)", "no op for torch.linalg.svd"),
        ("F.mse_loss(x, x)", "no op for torch.nn.functional.mse_loss"),
        ("torch.embedding(w, i)", "call torch.nn.functional.embedding"),
        ("torch.ops.aten.embedding(w, i)", "torch.ops.aten.embedding cannot take"),
        ("F.embedding(i, w, max_norm=1.0)", "max_norm"),
        ("torch.nn.Linear(6, 2)(x)", "torch.nn.functional.linear was given .* no argument"),
        ("torch.ones(6) + x", "add was given a torch.Tensor that is no argument"),
        ("x * torch.ones(6)", "mul was given a torch.Tensor that is no argument"),
        ("x.to(torch.complex64)", "torch.complex64 is not a dtype"),
        ("x.to('cuda')", "cannot move to 'cuda'"),
        ("i.add_(0.5)", "f32 cannot be written in place to i64"),
        ("x[None].t()", "at most 2 axes"),
        ("x.sum().item()", r"item\(\) needs a tensor's values"),
        ("np.cbrt(x)", "no op for numpy.cbrt"),
        ("np.sort(x)", "needs a tensor's values"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(body, cause):
    with pytest.raises(pw.Error, match=rf"<string>:2: .*{cause}"):
        pw.fuse(function_of(body))(*operands())


def test_a_factory_takes_several_sizes_on_several_lines():
    def function(x):
        return torch.ones(
            x.size(0),
            x.size(1),
            dtype=torch.int32,
        ).cumsum(0) * torch.arange(x.size(1))

    x = operands()[0]
    assert torch.equal(pw.fuse(function)(x), function(x))


@pytest.mark.parametrize("body", ["torch.finfo(x.dtype)", "torch.iinfo(i.dtype)"])
def test_pytorch_does_not_misread_a_dtype(body):
    with pytest.raises(TypeError, match=r"must be torch\.dtype"):
        pw.fuse(function_of(body))(*operands())


def test_it_works_without_pytorch():
    program = (
        "import sys, numpy, polywell;"
        "assert polywell.fuse(lambda x: x[::-1].float())(numpy.arange(2)).tolist() == [1, 0];"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
