"""What surrounds the kernels: caches, modes, the profiler, and tensors on two devices."""

import copy
import functools

import pytest
import torch
import torch.nn.functional as F
from oldest import fails_in_oldest
from torch import nn
from torch._dynamo.utils import counters
from torch._guards import TracingContext, tracing
from torch._inductor import cudagraph_trees
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import polywell.torch
from polywell.torch import cuda_graphs, tensors, tuning
from polywell.torch.report import GraphReport
from polywell.torch.rewriter import rewrite
from polywell.torch.settings import Settings

needs_cuda_build = pytest.mark.skipif(not torch.version.cuda, reason="fake GPU tensors need it")


@pytest.fixture
def cache_hits(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counters.clear()
    return lambda: counters["aot_autograd"]["autograd_cache_hit"]


def restarted(function, **flags):
    torch.compiler.reset()
    return torch.compile(function, backend="polywell", **flags)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_warm_start_takes_both_graphs_from_the_cache(cache_hits, dynamic):
    def function(x, w):
        y = F.dropout(
            torch.special.bessel_j0(x) * F.layer_norm(x @ w, [8]) + torch.tensor([1.0, 2] * 4)
        )
        return y / x.shape[1], torch.arange(x.shape[0] + 1)

    x, w = torch.randn(3, 8, 8), torch.randn(8, 8, requires_grad=True)
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        with polywell.torch.record() as report:
            y, places = restarted(function, dynamic=dynamic)(x, w)
            gradients = [torch.autograd.grad(y.sum(), w, retain_graph=True) for _ in range(2)]
        runs.append(((y, places, gradients), str(report)))
    assert cache_hits() == 1
    assert_close(runs[0][0], runs[1][0], atol=0, rtol=0)
    assert runs[0][1] == runs[1][1]


@fails_in_oldest("drops the check of a factorization when it traces")
@pytest.mark.parametrize("trains", [False, True])
def test_a_cached_graph_keeps_its_side_effects(cache_hits, trains):
    def function(x):
        return torch.linalg.cholesky(x * 2).sum()

    x = torch.eye(3, requires_grad=trains)
    for _ in range(2):
        ours = restarted(function)
        assert_close(ours(x), function(x))
        if trains:
            assert_close(torch.autograd.grad(ours(x), x), torch.autograd.grad(function(x), x))
        with pytest.raises(torch.linalg.LinAlgError):
            ours((-x).detach().requires_grad_(trains))
    assert cache_hits() == 1


def test_other_options_do_not_share_an_entry(cache_hits):
    is_on_cpu = []
    for options in (None, {"device": "sim"}, None):
        with polywell.torch.record() as report:
            restarted(lambda x: x.sin(), options=options)(torch.ones(4))
        is_on_cpu.append(report.graphs[0].regions[0].launches[0].predicted_us is None)
    assert is_on_cpu == [True, False, True]
    assert cache_hits() == 1


def test_a_cached_graph_still_notices_arguments_that_overlap(cache_hits):
    def function(a, b):
        return a.mul_(2) + b

    restarted(function)(torch.ones(4), torch.ones(4))
    ours, x = restarted(function), torch.ones(4)
    ours(torch.ones(4), torch.ones(4))
    assert cache_hits() == 1
    with pytest.warns(UserWarning, match="shares memory"):
        assert ours(x, x[:]).tolist() == [4] * 4
    assert restarted(function)(x, x[:]).tolist() == [8] * 4


def scaled_softmax(x, total):
    total += 1
    return (x * total).softmax(-1)


@fails_in_oldest("saves AOTAutograd's graphs only for Inductor")
@torch._dynamo.config.patch(enable_aot_compile=True)
def test_a_function_compiled_ahead_is_saved_and_loaded(tmp_path):
    x, path = torch.randn(3, 5), str(tmp_path / "function")
    examples = (x, torch.zeros(())), {}
    restarted(scaled_softmax, fullgraph=True).aot_compile(examples).save_compiled_function(path)
    torch.compiler.reset()
    with open(path, "rb") as file:
        loaded = torch.compiler.load_compiled_function(file)
    total = torch.ones(())
    with polywell.torch.record() as report:
        assert_close((loaded(x, total), total.item()), ((x * 2).softmax(-1), 2.0))
    assert report.graphs[0].launches > 0


def test_the_profiler_names_regions():
    function, x = restarted(lambda x: x.sin().sum(-1)), torch.ones(3, 4)
    function(x)
    with torch.profiler.profile() as profile:
        function(x)
    assert "polywell::fused_sin_sum" in {event.name for event in profile.events()}


def test_tuning_keeps_the_fastest_variant_and_updates_once(monkeypatch):
    def function(x, position, cache):
        cache.index_copy_(0, position, x.softmax(-1).sum(0, keepdim=True))
        position += 1

    def summaries(mode, times):
        def milliseconds(run, device):
            run(), run(), run()
            return next(times)

        monkeypatch.setattr(tuning, "milliseconds", milliseconds)
        ours = [torch.randn(64, 512), torch.tensor([1]), torch.zeros(2, 512)]
        theirs = copy.deepcopy(ours)
        with polywell.torch.record() as report:
            restarted(function, mode=mode)(*ours)
        function(*theirs)
        assert_close(ours, theirs)
        return [launch.summary for launch in report.graphs[0].regions[0].launches]

    usual = summaries(None, iter([]))
    assert summaries("max-autotune", iter([1, 2, 3, 4, 5])) == usual
    tuned = summaries("max-autotune", iter([5, 4, 3, 2, 1]))
    assert tuned != usual
    assert summaries(None, iter([])) == tuned  # From the disk cache.


def test_tuning_by_the_clock():
    x = torch.randn(64, 512)
    assert_close(restarted(lambda x: x.softmax(-1), mode="max-autotune")(x), x.softmax(-1))


def traced_on_a_gpu(function, *places):
    with FakeTensorMode():
        arguments = [torch.ones(shape, device=device) for device, shape in places]
        return make_fx(function, tracing_mode="fake")(*arguments)


@needs_cuda_build
def test_cpu_scalars_beside_a_gpus_tensors_are_passed_as_numbers(monkeypatch):
    def function(x, step, rates):
        old = x * step
        new = step + 1
        y = (old + 0.9**new) * rates[1]
        step.copy_(new)
        return [y]

    module = traced_on_a_gpu(function, ("cuda", 5), ("cpu", ()), ("cpu", 2))
    # The simulator stands in for the GPU.
    monkeypatch.setattr(Settings, "is_simulated", lambda _, home: home.type == "cuda")
    monkeypatch.setattr(tensors, "pool_on", lambda _, of=tensors.pool_on: of(torch.device("cpu")))
    report = GraphReport("inference")
    program = rewrite(module, report, Settings())
    ours = [torch.randn(5), torch.tensor(3.0), torch.tensor([0.1, 0.2])]
    theirs = copy.deepcopy(ours)
    assert_close((program.function()(list(ours)), ours), (function(*theirs), theirs))
    assert {op for op, _ in report.left} <= {"copy_"}
    assert [region.launches[0].predicted_us is None for region in report.regions] == [True, False]


@pytest.fixture
def capture_for():
    context = TracingContext(None)
    context.fw_metadata = type("Metadata", (), {"static_input_indices": [1]})
    with tracing(context):
        yield cuda_graphs.capture_for


@needs_cuda_build
def test_a_graph_on_one_gpu_goes_to_pytorchs_recorder(capture_for, monkeypatch):
    module = traced_on_a_gpu(lambda x, w: [w.copy_(x + w)], ("cuda", 5), ("cuda", 5))
    capture = capture_for(module, "inference", None)
    recorded = []
    monkeypatch.setattr(
        cudagraph_trees,
        "cudagraphify",
        lambda model, inputs, static, **details: (
            recorded.append((list(static), details)) or (model, model(inputs))
        ),
    )
    arguments = [torch.ones(5), torch.ones(5)]
    assert capture.wrap(len, arguments)(arguments) == 2
    ((static, details),) = recorded
    assert (static, details["mutated_input_idxs"], details["is_inference"]) == ([1], (1,), True)


@needs_cuda_build
def test_a_graph_that_cannot_be_captured_says_why(capture_for, caplog):
    mixed = traced_on_a_gpu(lambda x, s: [x * s], ("cuda", 5), ("cpu", ()))
    assert capture_for(mixed, "forward", None) is None
    assert "its tensors are on cpu and cuda:0" in caplog.text
    forward = cuda_graphs.Capture(0, "forward")
    assert not capture_for(mixed, "backward", forward).is_recorded


class Block(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.LayerNorm(8))

    def forward(self, x):
        return x + super().forward(x)


def shard_fully(blocks, mesh):
    for block in blocks:
        block.compile(backend="polywell")
        torch.distributed.fsdp.fully_shard(block, mesh=mesh)
    return blocks


def shard_products(blocks, mesh):
    from torch.distributed.tensor import parallel

    for block in blocks:
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        parallel.parallelize_module(block, mesh, plan).compile(backend="polywell", fullgraph=True)
    return blocks


def train_one_rank(rank, folder):
    import torch.distributed.fsdp

    torch.distributed.init_process_group("gloo", f"file://{folder}/rank", rank=rank, world_size=2)
    mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
    torch.manual_seed(0)
    x = torch.randn(2, 6, 8)
    for shard, own in [(shard_fully, x[rank]), (shard_products, x)]:
        torch.compiler.reset()
        model = nn.Sequential(Block(), Block())
        twin = shard(copy.deepcopy(model), mesh)
        with polywell.torch.record() as report:
            twin(own).square().mean().backward()
        model(x).square().mean().backward()
        ours = [getattr(p.grad, "full_tensor", p.grad.clone)() for p in twin.parameters()]
        assert_close(ours, [p.grad for p in model.parameters()])
        assert {graph.kind for graph in report.graphs if graph.launches} == {"forward", "backward"}
    torch.distributed.destroy_process_group()


def test_two_processes_with_fsdp2_and_with_dtensors(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(functools.partial(train_one_rank, folder=tmp_path), nprocs=2)
