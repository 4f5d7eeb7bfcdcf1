"""Integers of any size, the default dtype, overflow, and tensors whose values are not in memory."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import polywell.torch

LARGE = [1_700_000_000_123_456_789, -(2**61) - 3, 2**48 + 1, 5]


def assert_fused_and_same(function, compiled_function, *calls, **tolerance):
    with polywell.torch.record() as report:
        for arguments in calls:
            actual = compiled_function(*arguments)
            assert_close(actual, function(*arguments), equal_nan=True, **tolerance)
    assert report.graphs and not any(graph.left for graph in report.graphs)
    return report


@pytest.mark.parametrize("dynamic", [True, False])
def test_large_integers_as_operands_and_positions(compiled, dynamic):
    def function(x, n):
        operands = x + n, x < n, x ^ n, x << n, x.int() >> n, x.double() * n, x.clamp(max=n)
        made = torch.full_like(x, n), torch.arange(n, n + 3), F.pad(x, (1, 0), value=n)
        positions = x.roll(n), x.roll(-n, 1), x.tril(n), x[n % 3] + 1, x[:, :n] + 1
        return operands, made, positions

    calls = [(torch.arange(21).reshape(3, 7), n) for n in (LARGE if dynamic else LARGE[:2])]
    assert_fused_and_same(function, compiled(function, dynamic=dynamic), *calls)


def test_an_operand_compiles_once_for_all_its_values(compiled):
    def function(x, n):
        return x * (n - 1) + n

    calls = [(torch.arange(3), n) for n in (*LARGE, 0, 1, -1)]
    report = assert_fused_and_same(function, compiled(function, dynamic=True), *calls)
    assert [region._runner.compilations for region in report.graphs[0].regions] == [1]


def test_positions_that_are_small_differences_of_large_integers(compiled):
    def function(x, now, start):
        return x[now - start :] * 2, x[: now - 10**18] * 2, torch.arange(start, now)

    calls = [(torch.arange(9), 10**18 + 5 + k, 10**18 + 2) for k in range(2)]
    assert_fused_and_same(function, compiled(function, dynamic=True), *calls)


def test_integers_beyond_i64(compiled):
    def function(x):
        return x & (2**64 - 1), x.float() * 2**63

    assert_fused_and_same(function, compiled(function), (torch.tensor([1, -2]),))


def test_randint_takes_any_bounds_and_gives_the_same_when_they_are_dynamic(compiled):
    for low, high in [(2, 9), (5, 2**40), (2**62, 2**62 + 3), (2, 2**63 - 1), (-(2**62), 2**62)]:
        results = []
        for dynamic in (False, True):
            torch.compiler.reset()
            torch.manual_seed(1)
            draw = compiled(lambda low, high: torch.randint(low, high, (200,)), dynamic=dynamic)
            results.append(draw(low, high).tolist())
        assert results[0] == results[1]
        assert low <= min(results[0]) <= low + (high - low) // 10
        assert high - 1 - (high - low) // 10 <= max(results[0]) < high


def test_a_bound_beyond_the_dtype_does_not_wrap(compiled):
    x = torch.tensor([-5, 100], dtype=torch.int8)
    clamp = compiled(lambda x, n: x.clamp(-n, n), dynamic=True)
    assert clamp(x, 7).tolist() == [-5, 7]
    assert clamp(x, 1000).tolist() == clamp(x, 2**60).tolist() == [-5, 100]


def test_a_fill_beyond_the_dtype_is_refused(compiled):
    fill = compiled(lambda x, n: x.masked_fill(x > 0, n), dynamic=True)
    x = torch.tensor([-5, 100], dtype=torch.int8)
    assert fill(x, 7).tolist() == [-5, 7]
    with pytest.raises(RuntimeError, match=r"fits i8|overflow"):
        fill(x, 1000)


@pytest.fixture(params=[torch.float64, torch.bfloat16], ids=str)
def default_dtype(request):
    torch.set_default_dtype(request.param)
    yield
    torch.set_default_dtype(torch.float32)


def test_integers_become_floats_of_the_default_dtype(compiled, default_dtype):
    def function(n):
        arithmetic = n / 3, n.exp(), n * 0.1, n / n.flip(0), n.clamp(max=99.9), n // 0.7, 1.1**n
        lists = torch._foreach_div([n, n.float()], 3)
        return arithmetic, lists, n.logsumexp(0), n + 2**24 > 2.0**24 + 0.5, (n > 1) * 0.1

    exact = {"rtol": 1e-13, "atol": 0} if torch.get_default_dtype() == torch.float64 else {}
    assert_fused_and_same(function, compiled(function), (torch.tensor([1, 100]),), **exact)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_fp8_overflows_as_this_pytorch_has_it(compiled, dtype):
    def function(x):
        stored = torch.zeros(2, 7, dtype=dtype)
        stored[1] = x
        results = x.to(dtype), stored, torch.full((1,), 1e6, dtype=dtype)
        return [result.float() for result in results]

    x = torch.tensor([1, 464, 465, -1e4, 1e6, torch.inf, torch.nan])
    assert_fused_and_same(function, compiled(function), (x,), rtol=0, atol=0)


@pytest.mark.parametrize(
    "gradient",
    [lambda: torch._neg_view(torch.ones(2)), lambda: torch._efficientzerotensor(2)],
    ids=["negated", "without memory"],
)
def test_a_lazy_gradient(compiled, gradient):
    x = torch.ones(2, requires_grad=True)
    compiled(lambda x: x * 3)(x).backward(gradient())
    assert_close(x.grad, gradient().clone() * 3)


def test_a_lazily_conjugated_gradient(compiled):
    x = torch.ones(3, 2, requires_grad=True)
    y = compiled(lambda x: torch.view_as_complex(x * 3))(x)
    y.backward(torch.full((3,), 1 + 2j).conj())
    assert x.grad.tolist() == [[3, -6]] * 3


def test_zeros_without_memory_within_the_graph(compiled):
    x = torch.randn(4, requires_grad=True)
    compiled(lambda x: x.sin().sgn() * 2 + x)(x).sum().backward()
    assert_close(x.grad, torch.ones(4))


def test_a_lazily_negated_argument_is_read_and_written(compiled):
    def function(x, y):
        result = x * 2
        x.copy_(y + 1)
        return result

    x = torch._neg_view(torch.ones(2))
    assert compiled(function)(x, torch.ones(2)).tolist() == [-2, -2]
    assert x.tolist() == [2, 2]
