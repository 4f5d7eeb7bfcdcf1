"""PyTorch's CUDA tensors, and those of CuPy and JAX where they are installed. These need a GPU."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import polywell as pw
import polywell.torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

add = pw.fuse(lambda a, b: a + b)
lookup = pw.fuse(lambda table, ids: table.index_select(0, ids))
product = pw.fuse(lambda a, b: pw.relu((a * 2) @ b), products="library")


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)
    yield
    pw.synchronize()


def compiled(function, **flags):
    return torch.compile(function, backend="polywell", fullgraph=True, **flags)


def normal(*shape, **options):
    return torch.randn(shape, device="cuda", **options)


def delay_current_stream():
    """For about a tenth of a second, which work that is not ordered behind it overtakes."""
    torch.cuda._sleep(200_000_000)


def captured(function):
    """A graph of the function, and the results that each replay overwrites."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()  # torch.compile cannot compile during a capture.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        return graph, function()


def assert_same(a, b):
    assert_close(a, b, rtol=0, atol=0)


# Values.


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_fusion_matches_eager(dtype):
    def rms_norm(x, w):
        wide = x.cast(pw.f32)
        return (wide * pw.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-6) * w).cast(x.dtype)

    fusion, w = pw.fuse(rms_norm), normal(1000, dtype=dtype)
    for x in (normal(300, 1000, dtype=dtype), normal(1001, 7, dtype=dtype)[1:].T):
        assert_close(fusion(x, w), F.rms_norm(x.double(), [1000], w.double(), 1e-6).to(dtype))


def test_updates_numbers_and_tensors_without_elements_or_memory():
    @pw.fuse
    def step(p, gradient, rate):
        p[1:] -= rate * gradient[1:]
        return p

    p, ones = torch.zeros(5, device="cuda"), torch.ones(5, device="cuda")
    assert step(p, ones, 0.5) is step(p, torch._neg_view(ones), 2.0) is p
    assert p.tolist() == [0, 1.5, 1.5, 1.5, 1.5]
    assert_same(add(torch._efficientzerotensor(5, device="cuda"), ones), ones)
    assert add(ones[:0], 1.0).shape == (0,)


def test_a_reduction_across_blocks_serves_two_streams_at_once():
    total = pw.fuse(lambda x: x.sum())
    rows = [torch.full((1 << 22,), value, device="cuda") for value in (1.0, 2.0)]
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    sums = [total(rows[k % 2], stream=streams[k % 2]) for k in range(40)]
    torch.cuda.synchronize()
    assert [each.item() for each in sums] == [1 << 22, 1 << 23] * 20


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_products_go_to_cublas(dtype):
    # Whole numbers this small are exact in every dtype, so a wrong layout cannot hide.
    a, b = (torch.randint(-2, 3, size, device="cuda") for size in [(3, 17, 24), (40, 24)])
    want = (a.double() * 2 @ b.double().T).relu().to(dtype)
    assert_same(product(a.to(dtype), b.to(dtype).T), want)


def test_a_compiled_block_and_its_gradients_match_eager():
    def block(x, w):
        return F.gelu(F.layer_norm(x, [256]) @ w).softmax(-1)

    function, w = compiled(block, dynamic=True), (normal(256, 96) / 16).requires_grad_()
    with polywell.torch.record() as report:
        for rows in (64, 37):
            x, gradient = normal(rows, 256, requires_grad=True), normal(rows, 96)
            got, want = (
                (y, *torch.autograd.grad(y, [x, w], gradient))
                for y in (function(x, w), block(x, w))
            )
            assert_close(got, want, rtol=1e-4, atol=1e-5)
    assert report.graphs and all(graph.regions for graph in report.graphs)


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
def test_a_mode_replays_training_steps(mode):
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64))
    ours = torch.compile(model.cuda(), backend="polywell", mode=mode)
    for _ in range(4):  # To warm up, to record, and then to replay.
        x = torch.randn(8, 64, device="cuda")
        gradients = [torch.autograd.grad(f(x)[:, 0].sum(), model[0].weight) for f in (model, ours)]
        assert_close(*gradients, atol=1e-4, rtol=1e-4)
    assert torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False).roots


def test_a_cpu_scalar_joins_a_region():
    x, step = torch.randn(99, device="cuda"), torch.tensor(3.0)
    with polywell.torch.record() as report:
        assert_close(compiled(lambda x, step: x / (1 - 0.9**step))(x, step), x / (1 - 0.9**step))
    assert not report.graphs[0].left


def test_compiled_adamw_matches_eager():
    def stepped(wrap):
        parameters = [torch.ones(size, device="cuda", requires_grad=True) for size in (5, 300)]
        for parameter in parameters:
            parameter.grad = torch.linspace(1, 2, len(parameter), device="cuda")
        optimizer = torch.optim.AdamW(parameters, lr=0.1)
        step = wrap(lambda: optimizer.step())
        step(), step()
        return parameters

    assert_close(stepped(torch.compile(backend="polywell")), stepped(lambda step: step))


# Streams.


@pytest.mark.parametrize("wrap", [pw.fuse, compiled])
def test_a_call_is_queued_on_the_current_stream(wrap):
    double, x = wrap(lambda x: x * 2), torch.zeros(4096, device="cuda")
    double(x), x.fill_(0), torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        delay_current_stream()
        assert double(x.fill_(3)).tolist() == [6] * 4096


@pytest.mark.parametrize("side_consumes", [True, False])
def test_a_given_stream_waits_for_the_current_one(side_consumes):
    streams = torch.cuda.default_stream(), torch.cuda.Stream()
    producer, consumer = streams if side_consumes else reversed(streams)
    x = torch.zeros(4096, device="cuda")
    add(x, 1.0, stream=consumer), torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        delay_current_stream()
        y = add(x.fill_(3), 1.0, stream=consumer.cuda_stream)
        assert torch.cuda.current_stream() == producer
    consumer.synchronize()
    assert y.tolist() == [4] * 4096


def test_a_tensors_memory_is_not_reused_while_a_given_stream_needs_it():
    side, x = torch.cuda.Stream(), torch.full((4096,), 3.0, device="cuda")
    add(torch.zeros_like(x), 1.0, stream=side), torch.cuda.synchronize()
    with torch.cuda.stream(side):
        delay_current_stream()
    y = add(x, 1.0, stream=side)
    del x
    successors = [torch.zeros(4096, device="cuda") for _ in range(16)]
    torch.cuda.synchronize()
    assert y.tolist() == [4] * 4096 and not any(each.any() for each in successors)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
def test_a_call_runs_on_its_tensors_gpu_whichever_is_current():
    x, side = torch.ones(99, device="cuda:1"), torch.cuda.Stream("cuda:1")
    results = add(x, x), add(x, x, stream=side), compiled(lambda x: x + x)(x)
    pw.synchronize("cuda:1")
    assert torch.cuda.current_device() == 0
    for result in results:
        assert_same(result, x * 2)
    with pytest.raises(pw.Error, match="is on the device cuda:0"):
        add(x, x.to("cuda:0"))


# CUDA graphs.


def test_even_a_first_call_can_be_captured():
    centre, x = pw.fuse(lambda x: x - x.amax(0, keepdim=True)), normal(4096, 64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = centre(x)
    del centre
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_same(y, x - x.amax(0, keepdim=True))


def test_a_graph_holds_sums_products_and_a_forked_stream():
    total, side = pw.fuse(lambda x: x.sum()), torch.cuda.Stream()
    x = torch.ones(512, 512, device="cuda")

    def work():
        forked = add(x, 1.0, stream=side)
        results = total(x), product(x, x), forked
        torch.cuda.current_stream().wait_stream(side)
        return results

    graph, results = captured(work)
    for value in (2, 3):
        x.fill_(value)
        graph.replay()
        assert_same(results, (x.sum(), x * 2 @ x, x + 1))


def test_a_call_on_another_stream_leaves_a_capture_whole():
    x, other = torch.ones(8, 8, device="cuda"), torch.cuda.Stream()
    # cuBLAS's workspace comes from a pool.
    in_place = pw.fuse(lambda x: pw.update(x, x @ x), products="library")
    with torch.cuda.stream(other):
        # This also gives PyTorch a block for that stream, which it could not get during a capture.
        beside = in_place(torch.ones_like(x))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with torch.cuda.stream(other):
            in_place(beside)
        y = add(x, x)
    other.synchronize()
    graph.replay()
    assert_same((y, beside), (x * 2, x * 512))


# Random numbers.


def test_each_replay_of_a_fusion_draws_afresh():
    noise, x = pw.fuse(pw.rand_like), normal(4096)
    graph, y = captured(lambda: noise(x))
    draws = torch.stack([(graph.replay(), y.clone())[1] for _ in range(3)])
    assert len(draws.unique(dim=0)) == 3
    assert abs(draws.mean().item() - 0.5) < 0.02


def test_pytorchs_seed_governs_calls_and_replays():
    dropout, x = compiled(lambda x: F.dropout(x)), torch.ones(4096, device="cuda")
    graph, y = captured(lambda: dropout(x))

    def two_masks(draw, seed):
        torch.manual_seed(seed)
        return torch.stack([draw(), draw()])

    replayed = [two_masks(lambda: (graph.replay(), y.clone())[1], seed) for seed in (1, 1, 2)]
    assert_same(replayed[0], replayed[1])
    assert len(torch.cat(replayed).unique(dim=0)) == 4
    assert_same(two_masks(lambda: dropout(x), 1), replayed[0])


@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_recomputes_the_same_masks(use_reentrant, is_captured):
    eye = torch.eye(64, device="cuda")
    block = compiled(lambda x: F.dropout(F.dropout(x) @ eye))

    def step():
        x = torch.ones(64, 64, device="cuda", requires_grad=True)
        y = checkpoint(block, x, use_reentrant=use_reentrant)
        y.sum().backward()
        return y.detach(), x.grad

    graph, results = captured(step) if is_captured else (None, None)
    masks = []
    for _ in range(2):
        y, gradient = (graph.replay(), results)[1] if graph else step()
        assert_same(gradient, y)
        masks.append(y.clone())
    assert masks[0].unique().tolist() == [0, 4] and not torch.equal(*masks)


# Bad indices.


@pytest.mark.parametrize("wrap", [pw.fuse, compiled])
def test_a_bad_index_is_reported_once_and_the_gpu_stays_usable(wrap):
    pick, table = wrap(lambda table, ids: table.index_select(0, ids) * 2), normal(4)
    good, bad = torch.tensor([[3, 0], [3, 4]], device="cuda")
    pick(table, bad.clone())
    with pytest.raises(pw.Error, match=r"test_cuda.py.*index"):
        pw.synchronize()
    pick(table, bad.clone())
    torch.cuda.synchronize()
    with pytest.raises(pw.Error, match=r"in an earlier call.*index"):
        add(table, table)
    assert_same(pick(table, good.clone()), table[good] * 2)


def test_a_bad_index_in_a_replay_is_reported():
    table, ids = normal(4), torch.tensor([3, 0], device="cuda")
    graph, _ = captured(lambda: lookup(table, ids))
    ids.fill_(9)
    for report in (pw.synchronize, lambda: add(table, table)):
        graph.replay()
        torch.cuda.synchronize()
        with pytest.raises(pw.Error, match="index"):
            report()


def test_the_last_calls_bad_index_is_reported_at_exit_and_a_fork_is_refused():
    program = """
import os, polywell as pw, torch
lookup = pw.fuse(lambda table, ids: table.index_select(0, ids))
lookup(torch.ones(4, device="cuda"), torch.tensor([4], device="cuda"))
if os.fork() == 0:
    try:
        pw.synchronize("cuda:0")
    except pw.Error as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    command = [sys.executable, "-c", program]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "index_select" in outcome.stderr
    assert "spawn the process" in outcome.stdout


# Other libraries.


def test_cupy_arrays_are_ordered_on_their_stream_and_beside_tensors():
    cupy = pytest.importorskip("cupy")
    stream, tensor = cupy.cuda.Stream(non_blocking=True), torch.ones(4096, device="cuda")
    with stream:
        x = cupy.zeros(4096, cupy.float32)
        for value, first in enumerate([x, x, tensor, tensor]):
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                delay_current_stream()
            x.fill(value)
            y = add(first, x)
            assert type(y) is type(first)
            assert y.tolist() == [value + (1 if first is tensor else value)] * 4096


def test_jax_arrays_go_in_and_come_out_unchanged(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX is not for CUDA")

    @pw.fuse
    def incremented(x):
        x += 1
        return x

    x = jax.numpy.arange(4096.0) * 2
    y = incremented(x)
    assert isinstance(y, jax.Array)
    np.testing.assert_array_equal(x, np.arange(4096) * 2)
    np.testing.assert_array_equal(y, np.arange(4096) * 2 + 1)
