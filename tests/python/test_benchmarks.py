"""The scripts of benchmarks/, on the build that `make` leaves."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

SCRIPTS = Path(__file__).parents[2] / "benchmarks"
sys.path.append(str(SCRIPTS))

import timer  # noqa: E402
import train_transformer  # noqa: E402
from comparison import Row, summarize  # noqa: E402
from eager_check import difference  # noqa: E402
from eager_memory import peak_bytes  # noqa: E402
from graph_file import GraphFile, choose_graphs, find_graphs  # noqa: E402
from launch_records import record_of_pytorch, uncounted  # noqa: E402
from torch_graph import TorchGraph  # noqa: E402

AWKWARD_GRAPH = """
size N = 4  # A comment with a bracket (
size M = 2 * N
half = N // 2
input in: f32[N, half] = reshape(arange(N * half),
                                 [N, half])
input sum: i32[M] = 3
input rate: float = 1 / N
input p: f16[1] = [5][0]
lambda = sum(in, dim=1, keepdim=true) * rate \\
    + sqrt(N * N) + max(N, 1)
low, high = chunk(gelu(in, approximate="tanh") * 0 + in, 2)
turned = transpose(in, 0, 1)
update in = flip(in, [0])
update(sum, sum + 1e1)
foreach_mul_([p], 2)
output lambda, high
output turned, sum
"""


def test_a_graph_file_means_the_same_in_pytorch():
    graph = TorchGraph(AWKWARD_GRAPH, {"N": 2})
    inputs = graph.example_inputs("cpu")
    assert inputs["rate"] == 0.5
    results = graph.function("cpu")(**inputs)
    outputs = [[[4.0], [4.5]], [[1.0]], [[0.0, 1.0]], [3] * 4]
    updates = [[[1.0], [0.0]], [13] * 4, [10.0]]
    assert [result.tolist() for result in results] == outputs + updates
    assert inputs["in"].tolist() == updates[0]
    assert not graph.draws_random


@pytest.mark.parametrize(
    ("value", "is_in_place"),
    [
        ("index_put(x, [i], y)", True),
        ("index_add(x, 0, i, x2, alpha=2)", True),
        ("slice_scatter(x, y, 0, 1, 5, step=2)", True),
        ("select_scatter(x, y[0], dim=0, index=-1)", True),
        ("index_put(x, [i], y) * 2", False),
        ("index_put(x * 2, [i], y)", False),
    ],
)
def test_a_scatter_into_an_input_is_in_place_for_pytorch_too(value, is_in_place):
    text = "input x: f32[999, 3]\ninput y: f32[2, 3]\ninput i: i64[2]\nx2 = narrow(x, 0, 0, 2)\n"
    graph = TorchGraph(f"{text}update x = {value}", {})
    inputs = graph.example_inputs("cpu") | {"i": torch.tensor([7, 1])}
    expected = TorchGraph(f"{text}z = {value}\noutput z", {}).function("cpu")(**inputs)
    graph.function("cpu")(**inputs)
    assert_close((inputs["x"],), expected)
    assert (peak_bytes(graph) < 2 * inputs["x"].nbytes) == is_in_place


def test_linear_scan_is_a_recurrence():
    graph = TorchGraph("input a: f32[1, 3]\nh = linear_scan(a, ones([2, 1]), dim=1)\noutput h", {})
    assert graph.function("cpu")(a=torch.tensor([[9.0, 2, 3]]))[0].tolist() == [[1, 3, 10]] * 2


def test_a_note_gives_eager_another_statement(tmp_path):
    (path := tmp_path / "x.pw").write_text("# eager: y = x + x\ny = x * 2\ny2 = y")
    assert GraphFile(path, "x").eager_text.splitlines()[1:] == ["y = x + x", "y2 = y"]


@pytest.mark.parametrize("name", ["causal", "decode", "ragged_decode"])
def test_a_note_gives_the_same_attention_by_the_operator_of_pytorch(name):
    (file,) = choose_graphs([f"{name}_attention"], [SCRIPTS / "products"])
    graph, peer = (TorchGraph(x, file.check_sizes[0]) for x in (file.text, file.attention_text))
    torch.manual_seed(0)
    inputs = graph.example_inputs("cpu")
    results = [each.function("cpu")(**inputs) for each in (peer, graph)]
    assert_close(*results, rtol=0.016, atol=0.03)


def test_only_streams_among_the_calls_to_pytorch_are_counted():
    calls = [record_of_pytorch(op, 8, 8) for op in ("aten::copy_", "aten::sort.stable")]
    assert uncounted(calls) == ["aten::sort"]


@pytest.mark.long
@pytest.mark.parametrize("file", find_graphs([SCRIPTS]), ids=lambda file: file.name)
def test_torch_compile_takes_each_graph_whole(file):
    graph = TorchGraph(file.text, file.check_sizes[0])
    function = graph.function("cpu")
    torch.compiler.reset()
    results = []
    for each in (function, torch.compile(function, backend="eager", fullgraph=True)):
        torch.manual_seed(0)
        results.append(each(**graph.example_inputs("cpu")))
    assert_close(*results)
    assert all(result.is_contiguous() for result in results[0])


@pytest.mark.parametrize(
    ("call", "operator"),
    [
        ("softmax(x, dim=1)", "softmax"),
        ("log_softmax(x, dim=1)", "log_softmax"),
        ("layer_norm(x, [8])", "layer_norm"),
        ("rms_norm(x, [8])", "rms_norm"),
        ('gelu(x, approximate="tanh")', "gelu"),
        ("silu(x)", "silu"),
        ("logsumexp(x, dim=1)", "logsumexp"),
    ],
)
def test_a_composite_is_one_operator_of_pytorch(call, operator):
    function = TorchGraph(f"input x: f32[4, 8]\ny = {call}\noutput y", {}).function("cpu")
    traced = make_fx(lambda x: function(x=x), pre_dispatch=True)(torch.ones(4, 8))
    calls = [node.target for node in traced.graph.nodes if node.op == "call_function"]
    assert [each.overloadpacket.__name__ for each in calls] == [operator]


def test_graphs_are_chosen_by_name_pattern_file_or_folder(tmp_path, monkeypatch):
    def names(*words):
        return [graph.name for graph in choose_graphs(list(words), [SCRIPTS])]

    for name in ("mine", "rope"):
        (tmp_path / f"{name}.pw").touch()
    monkeypatch.chdir(tmp_path)
    folders = {graph.path.parent.name for graph in choose_graphs([], [SCRIPTS])}
    assert folders == {"workloads", "everyday", "indexed", "products", "gradients"}
    assert names("sum_[cr]*", "gravity", "mine.pw") == ["sum_cols", "sum_rows", "gravity", "mine"]
    assert names(".") == names(str(tmp_path)) == ["mine", "rope"]
    assert names("rope", "rope.pw") == ["workloads/rope", f"{tmp_path.name}/rope"]
    with pytest.raises(LookupError, match="no workload is named absent"):
        names("absent")


def test_the_peak_of_eager_counts_what_is_alive_at_once():
    text = "input x: f32[1000000, 1000000]\ny = sum(transpose(x, 0, 1) * 2 + 1 + 1)\noutput y"
    assert peak_bytes(TorchGraph(text, {})) == 3 * 4 * 10**12


def test_the_ratio_needs_torch_compile_but_not_eager():
    peers = {"both": (8.0, 16.0), "large": (None, 2.0), "uncompiled": (1.0, None)}
    rows = [Row(name, 1, 5.0, 2.0, 0.0, None, *times) for name, times in peers.items()]
    assert summarize(rows).startswith("Geometric mean 2.00 over 2 of 3, lowest 1.00 (large).")


def changed(values, position, value):
    values = values.clone()
    values[position] = value
    return values


FLOATS = torch.tensor([1.0, 0.0, torch.inf, torch.nan, 2.0])
INTEGERS = torch.arange(20000)
BOOLS = torch.tensor([True, False])


@pytest.mark.parametrize(
    ("got", "want", "relative", "problem"),
    [
        (FLOATS, FLOATS, 0, None),
        (FLOATS * 1.005 + 0.0005, FLOATS, 0.01, None),
        (FLOATS * 1.02, FLOATS, 0.01, "2 of 5 differ; at [0]"),
        (changed(FLOATS, 1, 0.01), FLOATS, 0.01, "1 of 5 differ; at [1]"),
        (changed(FLOATS, 4, torch.nan), FLOATS, 0.01, "at [4] got nan, expected 2.0"),
        (changed(FLOATS, 2, 3e38), FLOATS, 0.01, "at [2]"),
        (changed(FLOATS, 1, 1e-45), FLOATS, 0, "at [1]"),
        (torch.tensor(1.0), torch.tensor(2.0), 0.01, "at [] got 1.0"),
        (FLOATS.half(), FLOATS, 0.01, "got torch.float16[5]"),
        (changed(INTEGERS, 7, 8), INTEGERS, 0, "at [7]"),
        (changed(INTEGERS, 7, 8), INTEGERS, 0.01, None),
        (changed(INTEGERS, 7, 9), INTEGERS, 0.01, "at [7]"),
        (INTEGERS + (INTEGERS < 3), INTEGERS, 0.01, "3 of 20000"),
        (torch.tensor([255, 0], dtype=torch.uint8).view(torch.bool), BOOLS, 0, "at [0]"),
    ],
)
def test_what_counts_as_a_difference(got, want, relative, problem):
    found = difference(got, want, relative, relative / 10)
    assert found is None if problem is None else problem in found


class QueueOfAGpu:
    """One stream, on a made-up clock: the host queues, and the GPU runs each piece when it can."""

    def __init__(self):
        self.host_ms = self.busy_until_ms = 0.0
        self.is_cache_cold = False

    def launch(self, host_ms, gpu_ms):
        self.host_ms += host_ms
        self.busy_until_ms = max(self.busy_until_ms, self.host_ms) + gpu_ms

    def evict(self):
        self.launch(0.01, 0.08)
        self.is_cache_cold = True

    def wait(self):
        self.host_ms = max(self.host_ms, self.busy_until_ms)

    def event(self, enable_timing):
        queue = self

        class Event:
            def record(self):
                queue.launch(0.002, 0)
                self.at_ms = queue.busy_until_ms

            def query(self):
                return self.at_ms <= queue.host_ms

            def synchronize(self):
                queue.host_ms = max(queue.host_ms, self.at_ms)

            def elapsed_time(self, end):
                assert enable_timing and end.query()
                return end.at_ms - self.at_ms

        return Event()


@pytest.fixture
def gpu(monkeypatch):
    queue = QueueOfAGpu()
    monkeypatch.setattr(torch.cuda, "Event", queue.event)
    return queue


@pytest.mark.parametrize("host_ms", [0.001, 0.05, 3])
def test_the_gpu_timer_leaves_out_the_host_and_finds_the_cache_cold(gpu, host_ms):
    def work():
        for _ in range(3):
            gpu.launch(host_ms, 0.01 if gpu.is_cache_cold else 0.001)
        gpu.is_cache_cold = False

    timing = timer.GpuTimer(5, gpu.evict).time(work)
    assert timing.median_ms == pytest.approx(0.03)
    assert not timing.counts_host_time


def test_the_gpu_timer_says_when_work_cannot_be_queued(gpu):
    def work():
        gpu.wait()
        gpu.launch(1, 0.01)

    assert timer.GpuTimer(1, gpu.evict).time(work).counts_host_time


def run(script, *words):
    done = subprocess.run(
        [sys.executable, SCRIPTS / script, *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.long
def test_the_plans_and_the_peers_compute_what_the_graph_files_do():
    graphs = [TorchGraph(file.text, {}) for file in find_graphs([SCRIPTS])]
    comparable = sum(not graph.draws_random for graph in graphs)
    assert run("peers.py", "--check", "--shrink=64").count("agrees") == comparable


@pytest.mark.long
def test_a_graph_from_any_folder_is_timed_beside_its_peers(tmp_path):
    (tmp_path / "softmax.pw").write_text("input z: f32[64, 9]\ny = transpose(z, 0, 1)\noutput y")
    output = run("peers.py", "--repeats=2", f"--folder={tmp_path}")
    assert "| softmax |" in output
    assert "Geometric mean" in output


@pytest.mark.long
def test_the_sass_of_a_real_kernel_is_read(tmp_path):
    (tmp_path / "twice.pw").write_text("input x: f32[67108864]\ny = x * 2\noutput y")
    name, *cells = run("sass.py", tmp_path).splitlines()[-1].strip("| ").split(" | ")
    registers, warps, per_warp, kb_per_sm = map(int, cells)
    assert (name, warps) == ("twice_0", 64)
    assert per_warp in range(512, 128 * registers, 512)  # Whole vectors, which the registers hold.
    assert kb_per_sm == warps * per_warp // 1024


# The test environment's PyTorch is a CUDA build, and brings Triton.
@pytest.mark.long
def test_both_sides_are_counted_and_inductors_can_be_reused(tmp_path):
    (tmp_path / "twice.pw").write_text(
        "# sim: N=4096\nsize N = 8192\ninput x: f32[N]\ny = x * 2\noutput y"
    )
    (tmp_path / "drawn.pw").write_text("input x: f32[64]\ny = x + rand([64])\noutput y")
    file = tmp_path / "counters.json"

    def graphs_after(*words):
        run("inductor_counters.py", f"--folder={tmp_path}", f"--json={file}", *words)
        return json.loads(file.read_text())["graphs"]

    def footprints(graph):
        return [x["footprint_bytes"] for side in ("polywell", "inductor") for x in graph[side]]

    graphs = graphs_after()
    assert footprints(graphs["twice"]) == [2 * 4 * 4096] * 2
    assert [x["is_left_to_pytorch"] for x in graphs["drawn"]["inductor"]] == [True, False]

    file.write_text(file.read_text().replace('"triton_', '"earlier_'))
    graphs = graphs_after("twice", f"--reuse={file}")
    assert graphs["twice"]["inductor"][0]["kernel"].startswith("earlier_")
    assert "drawn" in graphs
    graphs = graphs_after("twice", f"--reuse={file}", "--sizes=full")
    assert footprints(graphs["twice"]) == [2 * 4 * 8192] * 2


@pytest.mark.long
def test_a_graph_that_inductor_leaves_to_a_library_is_in_no_ratio():
    output = run("inductor_counters.py", "--shrink=4096", "sort_rows")
    assert "sort_rows is in no ratio: the simulator cannot count Inductor's aten::sort" in output
    assert "over Inductor's" not in output


def test_the_training_example_follows_pytorchs_loss(tmp_path):
    ours = train_transformer.run_example(50, tmp_path / "start")
    assert len(ours.losses) == 50 and ours.losses[-1] < ours.losses[0] / 2
    eager = train_transformer.run_eager(tmp_path / "start")
    assert train_transformer.largest_deviation(ours, eager) < 1e-3
