import copy
import functools
import inspect
import os
import runpy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import polywell
import polywell.torch
from polywell.torch import rules


def results_of(model, x):
    y = model(x)
    y.float().square().mean().backward()
    return y, [p.grad for p in model.parameters()], list(model.buffers())


def test_a_block_matches_eager_forward_and_backward(compiled):
    model = nn.Sequential(nn.LayerNorm(24), nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 8))
    twin, x = copy.deepcopy(model), torch.randn(3, 5, 24)
    with polywell.torch.record() as report:
        ours = compiled(twin, options={"products": "library"})
        assert_close(results_of(ours, x), results_of(model, x))
    assert [graph.kind for graph in report.graphs] == ["forward", "backward"]
    assert report.coverage == 1
    assert report.graphs[0].left == {("addmm", "a matrix product"): 2}
    assert report.graphs[0].launches == 2


def test_channels_last_and_running_statistics(compiled):
    model = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU())
    model = model.to(memory_format=torch.channels_last)
    twin, x = copy.deepcopy(model), torch.randn(2, 3, 7, 6).to(memory_format=torch.channels_last)
    with polywell.torch.record() as report:
        assert_close(results_of(compiled(twin), x), results_of(model, x), check_stride=True)
    assert report.graphs[0].fused["copy_"] == 3


def test_dynamic_shapes_compile_one_graph(compiled):
    def function(x, shift):
        rows = x.shape[0]
        y = x.reshape(rows * 2, -1).softmax(1) / rows
        return y + shift, torch.arange(rows + 1) * shift

    dynamic = compiled(function, dynamic=True)
    with polywell.torch.record() as report:
        for rows, width, shift in [(3, 10, 7), (5, 12, -4), (16, 64, 9)]:
            x = torch.randn(rows, width)
            assert_close(dynamic(x, shift), function(x, shift))
    assert len(report.graphs) == 1
    assert not report.graphs[0].left


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a.add_(b).mul(2),
        lambda a, b: (a[1:].mul_(b[1:]), a.t()),
        lambda a, b: (a.copy_(a.t() + b), b.copy_(a * 2)),
        lambda a, b: ((old := a + 1) @ b @ a, a.copy_(old)),
        lambda a, b: (old := a.clone(), a.copy_(b), b.copy_(old)),
        lambda a, b: (a.mul_(2) @ b + a, b.copy_(a)),
    ],
)
def test_inputs_are_mutated_as_in_eager(compiled, function):
    ours = [torch.randn(4, 4), torch.randn(4, 4)]
    theirs = copy.deepcopy(ours)
    assert_close(compiled(function)(*ours), function(*theirs))
    assert_close(ours, theirs)


@pytest.mark.parametrize(
    "overlapping",
    [lambda x: (x[:4], x[:4]), lambda x: (x[:4], x[2:6]), lambda x: (x[2:6], x[:4])],
)
@pytest.mark.parametrize("overlap_first", [False, True])
def test_inputs_that_overlap_in_some_calls_only(compiled, overlapping, overlap_first):
    def function(a, b):
        return a.mul_(2) + b

    ours = compiled(function)

    def check(pair_from):
        x, y = torch.arange(8.0), torch.arange(8.0)
        assert_close((ours(*pair_from(x)), x), (function(*pair_from(y)), y))

    first, later = [lambda x: (x[:4], x[4:]), overlapping][:: -1 if overlap_first else 1]
    check(first)
    with pytest.warns(UserWarning, match="shares memory"):
        check(later)


@pytest.mark.filterwarnings("error:a mutated argument")
def test_harmless_sharing_stays_compiled(compiled):
    function = compiled(lambda total, a, b: total.add_(a * b))
    function(torch.zeros(4), torch.ones(4), torch.ones(4))
    x = torch.arange(9.0)
    assert function(x[:4], x[4:8], x[5:]).tolist() == [20, 31, 44, 59]


def test_outputs_have_the_strides_and_aliasing_of_eager(compiled):
    def function(x):
        y = x.permute(2, 0, 1).relu()
        return y, y[1], x[0], y.contiguous()

    x = torch.randn(3, 4, 5)
    results = compiled(function)(x)
    assert_close(results, function(x), check_stride=True)
    assert results[1].data_ptr() == results[0][1].data_ptr()
    assert results[2].data_ptr() == x.data_ptr()


def test_autocast(compiled):
    model = nn.Sequential(nn.Linear(16, 16), nn.SiLU(), nn.Linear(16, 4))
    twin, x = copy.deepcopy(model), torch.randn(6, 16)
    with torch.autocast("cpu", torch.bfloat16):
        ours, theirs = compiled(twin)(x), model(x)
    assert ours.dtype == torch.bfloat16
    assert_close(ours, theirs)
    ours.sum().backward()
    theirs.sum().backward()
    for a, b in zip(twin.parameters(), model.parameters(), strict=True):
        assert_close(a.grad.bfloat16(), b.grad.bfloat16())


def test_manual_seed_governs_dropout_and_backward_sees_the_same_mask(compiled):
    dropout = compiled(lambda x: F.dropout(x, 0.25))
    x = torch.ones(4000, requires_grad=True)
    with polywell.torch.record() as report:
        torch.manual_seed(1)
        first, second = dropout(x), dropout(x)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), first)
    assert not torch.equal(first, second)
    assert 0.22 < (first == 0).float().mean() < 0.28
    assert not report.graphs[0].left
    first.sum().backward()
    assert_close(x.grad, first.detach())


def test_the_report_says_what_was_left_and_why(compiled):
    def function(x):
        return torch.special.airy_ai(x + 1) * 2, x.to(torch.complex64)

    x = torch.randn(9)
    with polywell.torch.record() as report:
        assert_close(compiled(function)(x), function(x))
    assert "left: 1 special_airy_ai: Polywell has no such op" in str(report)
    assert "left: 1 _to_copy: torch.complex64 is not supported" in str(report)
    assert report.coverage == 0.5


def test_a_fault_raises_and_does_not_fall_back(compiled, monkeypatch):
    faulty = rules.Rule(lambda _, x: polywell.reshape(x, [7]))
    monkeypatch.setitem(rules.RULES, torch.ops.aten.exp.default, faulty)
    with pytest.raises(polywell.InternalError, match=r"aten\.exp"):
        compiled(torch.exp)(torch.ones(4))


@pytest.mark.parametrize("index", [[0, 3], [-4, 0]])
def test_an_index_outside_its_axis_raises(compiled, index):
    lookup = compiled(lambda x, i: x[i, i])
    with pytest.raises(polywell.Error, match=r"(?s)(?=.*test_backend.py:)(?=.*index)"):
        lookup(torch.ones(5, 3), torch.tensor(index))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="unknown options"):
        torch.compile(torch.sin, backend="polywell", options={"devcie": "sim"})(torch.ones(1))


@pytest.mark.parametrize("mode", torch._inductor.list_mode_options())
def test_each_mode_compiles(mode):
    torch.compiler.reset()
    with polywell.torch.record() as report:
        assert torch.compile(lambda x: x + 1, backend="polywell", mode=mode)(torch.ones(1)) == 2
    assert report.graphs[0].launches == 1


def test_an_unknown_mode_is_refused():
    with pytest.raises(Exception, match="unknown mode 'fastest'"):
        torch.compile(torch.sin, backend="polywell", mode="fastest")(torch.ones(1))


def test_a_name_labels_the_report():
    torch.compiler.reset()
    # Only newer releases of torch.compile have the parameter.
    if "name" in inspect.signature(torch.compile).parameters:
        flags = {"backend": "polywell", "name": "block"}
    else:
        flags = {"backend": functools.partial(polywell.torch.backend, name="block")}
    with polywell.torch.record() as report:
        torch.compile(lambda x: x + 1, **flags)(torch.ones(1))
    assert str(report).startswith("block, inference: 1 nodes fused")


def test_the_example():
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "torch_compile.py"))


class Network(nn.Sequential):
    # Under DistributedDataParallel, Dynamo compiles only code from outside of torch.nn.
    def forward(self, x):
        return super().forward(x)


def train_one_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/rank", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = Network(nn.Linear(8, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 2))
    twin, batches = copy.deepcopy(model), torch.randn(2, 6, 8)
    parallel = torch.compile(nn.parallel.DistributedDataParallel(twin), backend="polywell")
    with polywell.torch.record() as report:
        ours = results_of(parallel, batches[rank])[1]
    assert_close(ours, results_of(model, batches)[1])
    assert [graph.launches > 0 for graph in report.graphs] == [True, True]
    torch.distributed.destroy_process_group()


def test_two_data_parallel_processes_share_a_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYWELL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_rank, (tmp_path,), nprocs=2)
    assert os.listdir(tmp_path / "cache")
