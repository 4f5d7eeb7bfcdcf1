import inspect
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch

import polywell as pw

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def rms_norm(x, w):
    return x * pw.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * w


def test_numpy_arrays_go_in_and_come_out(device):
    x, w = normal(5, 96), normal(96)
    fusion = pw.fuse(rms_norm, device=device)
    y = fusion(x, w)
    assert isinstance(y, np.ndarray)
    np.testing.assert_allclose(y, x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w, 1e-5)
    assert len(fusion.launches(x, w)) == 1


def test_any_strides_are_read_in_place(device):
    x = normal(9, 14)
    double = pw.fuse(lambda x: x * 2, device=device)
    for view in (x.T, x[::-1, 1::3], np.broadcast_to(x[0], (3, 14)), x[:0], x[2, 3, ...]):
        np.testing.assert_array_equal(double(view), view * 2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.int8, torch.bool])
def test_tensors_keep_their_dtype(device, dtype):
    x = torch.arange(12.0).reshape(3, 4).to(dtype)
    y = pw.fuse(lambda x: x.transpose(0, 1), device=device)(x)
    assert y.dtype == dtype
    assert torch.equal(y.float(), x.float().T)


def test_an_update_returns_the_very_object(device):
    @pw.fuse(device=device)
    def step(weights, gradients, rate):
        return [pw.update(w, w - rate * g) for w, g in zip(weights, gradients, strict=True)]

    weights = [np.ones(5, np.float32), np.ones((2, 3), np.float32)]
    for rate in (0.25, 0.5):
        results = step(weights, [np.ones_like(w) for w in weights], rate)
    assert all(a is b for a, b in zip(results, weights, strict=True))
    assert all((w == 0.25).all() for w in weights)
    assert step.compilations == 1


def test_results_keep_their_structure_and_constants_specialize(device):
    @pw.fuse(device=device)
    def halves(x, *, swap):
        half = x.shape[-1] // 2
        parts = x[..., :half], x[None, 0, half:]
        return {"parts": parts[::-1] if swap else parts, "nothing": None}

    x = normal(3, 8)
    np.testing.assert_array_equal(halves(x, swap=False)["parts"][0], x[:, :4])
    np.testing.assert_array_equal(halves(x, swap=True)["parts"][0], x[None, 0, 4:])
    assert halves(x, swap=True)["nothing"] is None


def test_a_chained_update_returns_the_very_object(device):
    x = normal(4)
    assert pw.fuse(device=device)(lambda x: x.copy_(x + 1).copy_(2))(x) is x
    assert x.tolist() == [2] * 4


def test_a_size_is_a_number_in_float_arithmetic(device):
    scale = pw.fuse(device=device)(lambda x: x * x.shape[0] ** -0.5 + 8 / (0.5 * x.shape[0]))
    assert scale(np.ones(16, np.float32)).tolist() == [1.25] * 16


def test_tensors_whose_memory_lacks_their_values(device):
    x = torch.arange(3.0)
    add = pw.fuse(lambda a, b: a + b * 2, device=device)
    assert add(x, torch._neg_view(x)).tolist() == [0, -1, -2]
    assert add(np.ones(3, np.float32), torch._neg_view(x)).tolist() == [1, -1, -3]
    assert add(torch._efficientzerotensor(3), x).tolist() == [0, 2, 4]


def test_autograd_learns_of_an_update():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    loss = (x * weight).sum()
    pw.fuse(lambda source, x: pw.update(x, source))(normal(3), x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_method_can_be_fused():
    class Scaler:
        factor = 3

        @pw.fuse
        def apply(self, x):
            return x * self.factor

    assert Scaler().apply(np.ones(2)).tolist() == [3, 3]


def test_the_seed_governs_random_numbers(device):
    noise = pw.fuse(pw.rand_like, device=device)
    draws = []
    for seed in (1, 1, 2):
        pw.manual_seed(seed)
        draws.append(noise(normal(16)).tolist())
    assert draws[0] == draws[1] != draws[2]


def test_a_mistake_names_the_line_that_made_it(device):
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(pw.Error, match=rf"(?s)(?=.*test_fusion.py:{line})(?=.*17)(?=.*19)"):
        pw.fuse(lambda a, b: a + b, device=device)(normal(4, 17), normal(4, 19))


@pytest.mark.parametrize(
    ("function", "argument", "error", "cause"),
    [
        (lambda x: x if x > 0 else -x, normal(1), pw.Error, "no value to branch on"),
        (lambda x: 3, normal(1), pw.Error, "returns Tensors"),
        (lambda x: pw.add(x, normal(2)), normal(2), pw.Error, "as arguments"),
        (lambda x: 1 // 0, normal(1), ZeroDivisionError, "zero"),
        (lambda x: -x, np.zeros(2, np.complex64), pw.Error, "not supported"),
        (lambda x: pw.update(x, 1), np.frombuffer(bytes(8)), pw.Error, "read-only"),
        (lambda x: x.copy_(1), torch.ones(2, requires_grad=True), pw.Error, "requires a gradient"),
        (lambda x: -x, torch.ones(2, device="meta"), (BufferError, RuntimeError), "meta"),
        (lambda x: x.copy_(1), torch._neg_view(torch.ones(2)), pw.Error, "lazily negated"),
        (lambda x: x.copy_(1), torch._efficientzerotensor(2), pw.Error, "no memory"),
        (lambda x: x.index_select(0, x), np.array([0, 2]), pw.Error, "index"),
    ],
)
def test_bad_input_is_refused_with_the_cause(device, function, argument, error, cause):
    with pytest.raises(error, match=cause):
        pw.fuse(function, device=device)(argument)


def test_other_threads_run_while_it_compiles():
    traced, done = threading.Event(), threading.Event()
    turns = 0

    def take_turns():
        nonlocal turns
        traced.wait()
        while not done.is_set():
            turns += 1
            time.sleep(0.001)

    def function(x):
        traced.set()
        return pw.erfinv(x).softmax(0)

    thread = threading.Thread(target=take_turns)
    thread.start()
    pw.fuse(function, device="sim").launches(normal(300))
    done.set()
    thread.join()
    assert turns > 3


def test_a_saved_plan_is_not_fixed_to_the_width_that_fills_its_tile(tmp_path):
    pw.fuse(rms_norm, device="sim").save(tmp_path / "norm.plan", normal(4, 1024), normal(1024))
    np.save(tmp_path / "input0.npy", normal(4, 992))
    np.save(tmp_path / "input1.npy", normal(992))
    command = [sys.executable, "-m", "polywell", "run", "norm.plan", "--device", "sim", "--check"]
    command += ["--input", "input0.npy", "--input", "input1.npy"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "[4, 992]" in output.stdout and "matches the reference" in output.stdout


@pytest.mark.parametrize("fast_math", [False, True])
def test_only_fast_math_keeps_equal_products_from_cancelling(fast_math):
    def difference(a, b):
        return a * a - b * b

    a = torch.tensor([0.1, 0.7, 1.3])
    compiled = torch.compile(difference, backend="polywell", options={"fast_math": fast_math})
    for function in (pw.fuse(difference, fast_math=fast_math), compiled):
        assert bool(function(a, a.clone()).any()) == fast_math


def test_a_batch_invariant_row_has_the_same_bits_alone():
    def total(x):
        return x.sum(1)

    x = torch.from_numpy(normal(16, 300_000))
    compiled = torch.compile(total, backend="polywell", options={"batch_invariant": True})
    for function in (pw.fuse(total, batch_invariant=True), compiled):
        alone = torch.cat([function(row[None]) for row in x])
        assert torch.equal(alone, function(x))


@pytest.mark.parametrize("products", ["fastest", "generated", "library"])
def test_products_and_attention_are_those_of_pytorch(products):
    def layer(ops, einsum, x, w):
        q = einsum("bmk,hnk->bhmn", x, w)
        return ops.linear(ops.scaled_dot_product_attention(q, q, q, is_causal=True), w[0].T)

    x, w = torch.from_numpy(normal(2, 9, 16)), torch.from_numpy(normal(3, 8, 16)) / 4
    fused = pw.fuse(lambda x, w: layer(pw, pw.einsum, x, w), products=products)
    torch.testing.assert_close(fused(x, w), layer(torch.nn.functional, torch.einsum, x, w))


def test_an_unknown_way_for_products_is_refused():
    with pytest.raises(pw.Error, match="'generated' or 'library' for 'products', got 'cublas'"):
        pw.fuse(lambda x: x @ x, products="cublas")


def test_the_bundled_command_runs_a_saved_plan(tmp_path):
    pw.fuse(rms_norm, device="sim").save(tmp_path / "norm.plan", normal(4, 32), normal(32))
    command = [sys.executable, "-m", "polywell", "run", "norm.plan", "--device", "sim", "--check"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "matches the reference" in output.stdout
