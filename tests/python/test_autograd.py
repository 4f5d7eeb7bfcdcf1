"""Fused functions within PyTorch's autograd."""

import inspect

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import polywell as pw


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def saved_bytes(function, *arguments):
    """Of what autograd keeps beyond the arguments."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        function(*arguments)
    given = {each.data_ptr() for each in arguments}
    return sum(each.nbytes for each in saved if each.data_ptr() not in given)


def test_a_module_with_a_fused_function_trains_as_the_eager_one(device):
    def block(m, x, w, scale):
        return m.silu(m.rms_norm(x, [8], w, 1e-6) * scale) + x

    fused = pw.fuse(lambda *arguments: block(pw, *arguments), device=device)
    runs = []
    for function in (fused, lambda *arguments: block(F, *arguments)):
        torch.manual_seed(0)
        first, last, w = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1), leaf(8)
        optimizer = torch.optim.SGD([*first.parameters(), *last.parameters(), w], lr=0.05)
        for step, rows in enumerate((6, 6, 1, 6)):
            optimizer.zero_grad()
            last(function(first(torch.randn(rows, 4)), w, 0.5 + step)).square().mean().backward()
            optimizer.step()
        runs.append([first.weight, w])
    assert_close(*runs)
    assert fused.compilations == 4


def test_only_what_needs_a_gradient_gets_one():
    x, y = leaf(3), torch.randn(3)
    results = pw.fuse(lambda x, y: {"a": x * y, "b": y + 1, "c": [x.argmax(), x.exp()]})(x, y)
    assert [each.requires_grad for each in (results["a"], results["b"], results["c"][0])] == [
        True,
        False,
        False,
    ]
    results["a"].sum().backward()
    assert_close(x.grad, y)


def test_sizes_that_backward_cannot_see_may_change():
    head = pw.fuse(lambda x: x[:2].sum())
    for length in (5, 9, 5):
        x = leaf(length)
        head(x).backward()
        assert x.grad.tolist() == [1, 1] + [0] * (length - 2)


def test_backward_uses_the_constants_that_forward_did():
    settings = {"factor": 2}
    x = leaf(3)
    y = pw.fuse(lambda x: x * settings["factor"])(x)
    settings["factor"] = 5
    y.sum().backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_other_arrays_and_updated_buffers_take_part():
    def scale(x, factors, count):
        y = x * factors * count
        count += 1
        return y

    x, count = leaf(2), torch.full((2,), 3.0)
    pw.fuse(scale)(x, np.array([1, 2], np.float32), count).sum().backward()
    assert (x.grad.tolist(), count.tolist()) == ([3, 6], [4, 4])


def test_a_saved_argument_must_not_change():
    x, y = leaf(3), torch.ones(3)
    product = pw.fuse(lambda x, y: x * y)(x, y)
    y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_pointwise_work_is_repeated_and_dropout_saves_a_byte():
    x = leaf(64, 64)
    assert saved_bytes(pw.fuse(lambda x: pw.gelu(x.sin() * 2).tanh()), x) == 0
    assert saved_bytes(pw.fuse(lambda x: pw.dropout(pw.gelu(x), 0.5)), x) == 64 * 64


@pytest.mark.parametrize("dropped", [pw.dropout, lambda x, p: pw.native_dropout(x, p)[0]])
def test_dropout_passes_gradients_where_it_kept(dropped, device):
    x = torch.ones(200, requires_grad=True)
    y = checkpoint(pw.fuse(lambda x: dropped(x, 0.5), device=device), x, use_reentrant=False)
    y.sum().backward()
    assert 0 < y.count_nonzero() < 200
    assert_close(x.grad, y.detach())


def test_attention_saves_no_scores_and_drops_the_same_ones_again(device):
    attend = pw.fuse(lambda *x: pw.scaled_dot_product_attention(*x, dropout_p=0.3), device=device)
    q, k, v = leaf(2, 96, 8), leaf(2, 96, 8), leaf(2, 96, 8)
    assert saved_bytes(attend, q, k, v) < 2 * 96 * 96
    # The result is linear in the values.
    y, dy = attend(q, k, v), torch.randn(2, 96, 8)
    assert_close((torch.autograd.grad(y, v, dy)[0] * v).sum(), (y * dy).sum(), rtol=1e-4, atol=1e-4)


def test_the_order_of_a_result_in_memory_leaves_its_gradient_alone():
    x = leaf(2, 3)
    y = pw.fuse(lambda x: pw.with_memory_order(x.exp(), 1, 0))(x)
    assert y.stride() == (1, 2)
    assert_close(torch.autograd.grad(y, x, x)[0], x * y)


def test_an_op_without_a_derivative_is_named_with_its_line():
    line = inspect.currentframe().f_lineno + 1
    reinterpret = pw.fuse(lambda x: pw.bitcast(x, pw.bf16) * 2)
    with pytest.raises(pw.Error, match=rf"bitcast at .*test_autograd.py:{line} has no derivative"):
        reinterpret(torch.ones(2, dtype=torch.float16, requires_grad=True))


def test_what_would_lose_a_gradient_is_refused():
    x, total = leaf(2), torch.zeros(2)
    with pytest.raises(pw.Error, match="updated and returned"):
        pw.fuse(lambda x, total: pw.update(total, total + x))(x, total)
    assert total.tolist() == [0, 0]
    with pytest.raises(pw.Error, match="pass a PyTorch tensor first"):
        pw.fuse(lambda y, x: x + y)(np.ones(2, np.float32), x)
    (first,) = torch.autograd.grad(pw.fuse(pw.sin)(x).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        first.sum().backward()
