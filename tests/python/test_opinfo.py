"""PyTorch's own OpInfo samples, for the entries in opinfo.txt.

Dynamo is left out for speed: samples go straight to AOTAutograd, with the back end's settings.
"""

import warnings
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from functorch.compile import aot_function
from oldest import IS_OLDEST
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import polywell.torch
from polywell.torch.compiler import aot_settings
from polywell.torch.rules import RULES, aten, bind

OPS = {op.full_name: op for op in op_db}
LINES = Path(__file__).with_name("opinfo.txt").read_text().splitlines()
NAMES = [name for line in LINES for name in line.partition("#")[0].split()]
if IS_OLDEST:
    NAMES.remove("native_group_norm")  # Its op_db has no such entry.
# Those of them whose gradients need some op that stays with PyTorch.
PARTLY_DIFFERENTIATED = ["cdist", "nn.functional.instance_norm", "nn.functional.pdist"]
# Averages and products of integers stay with PyTorch.
FLOATS_ONLY = [f"nn.functional.avg_pool{axes}d" for axes in (1, 2, 3)]
FLOATS_ONLY += """
    __rmatmul__ addmm addmm.decomposed addmv baddbmm bmm dot linalg.multi_dot matmul mm mv
    nn.functional.linear
""".split()


class FirstOfEquals(TorchDispatchMode):
    """Has eager break ties as Polywell does. PyTorch leaves their order open."""

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        if op is aten.topk.default:
            x, k, dim, largest, _ = bind(op, args, kwargs or {})
            ordered = x.sort(dim=dim, descending=largest, stable=True)
            return tuple(each.narrow(dim, 0, k) if x.ndim else each for each in ordered)
        if op in (aten.sort.default, aten.sort.stable):
            x, *_, dim, descending = bind(op, args, kwargs or {})
            return tuple(x.sort(dim=dim, descending=descending, stable=True))
        return op(*args, **kwargs or {})


def as_function(op, sample):
    """The sample as a function of its tensors alone, and those tensors."""
    leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
    tensors = {k: leaf for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)}

    def function(*given):
        filled = dict(enumerate(leaves)) | dict(zip(tensors, given, strict=True))
        args, kwargs = tree_unflatten(list(filled.values()), structure)
        return tree_leaves(op(*args, **kwargs))

    return function, list(tensors.values())


def copy_of(tensor):
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def widened(tensor):
    return tensor.double() if tensor.is_floating_point() else tensor


def results_of(function, tensors, convert=lambda tensor: tensor):
    """The outputs, the arguments afterwards, and the gradients of those that require one."""
    arguments = [convert(copy_of(t.detach())).requires_grad_(t.requires_grad) for t in tensors]
    outputs = function(*arguments)
    for output in outputs:
        if output.requires_grad and output is outputs[0]:
            weights = torch.arange(output.numel()).reshape(output.shape) % 7 - 2
            output.backward(weights.to(output.dtype))
    gradients = [
        torch.zeros_like(each) if each.grad is None else each.grad
        for each in arguments
        if each.requires_grad
    ]
    return [each.detach() for each in (*outputs, *arguments, *gradients)]


def check_sample(op, sample, device):
    """Returns whether Polywell took every node."""
    function, tensors = as_function(op, sample)
    settings = aot_settings({"device": "sim"} if device == "sim" else {})
    with polywell.torch.record() as report:
        actual = results_of(aot_function(function, **settings), tensors)
    with FirstOfEquals() if op.name in ("sort", "argsort", "topk") else nullcontext():
        expected = results_of(function, tensors)
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        # Eager rounds too. An element may be twice as far from the f64 result as eager's worst.
        precise = results_of(function, tensors, widened)
        for ours, theirs, truth in zip(actual, expected, precise, strict=True):
            if theirs.is_floating_point() and theirs.numel() and theirs.shape == ours.shape:
                worst = (theirs - truth.double()).abs().nan_to_num(0, 0, 0).max()
                ours = ours.where(~((ours - truth.double()).abs() <= 2 * worst), theirs)
            torch.testing.assert_close(ours, theirs, equal_nan=True)
    return not any(graph.left for graph in report.graphs)


def check_op(name, dtype, device, tally, at_most=None, gradients=False):
    op = OPS[name]
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=gradients))
    if at_most:
        samples = samples[:: -(-len(samples) // at_most)]
    whole = 0
    for sample in samples:
        with warnings.catch_warnings(action="ignore"):
            try:
                whole += check_sample(op, sample, device)
            except (DataDependentOutputException, DynamicOutputShapeException):
                # Dynamo would end its graph before such an op, so no back end ever sees it.
                tally["untraceable"] += 1
            except Exception as error:
                error.add_note(sample.summary())
                raise
    tally.update({"entries": 1, "samples": len(samples), "wholly in Polywell": whole})
    return whole


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    print(f"\nOpInfo passed: {dict(counts)}")


def dtypes_of(name):
    supported = OPS[name].supported_dtypes("cpu")
    return [dtype for dtype in (torch.float32, torch.int64, torch.bfloat16) if dtype in supported]


def is_differentiable(name):
    return OPS[name].supports_autograd and torch.float32 in dtypes_of(name)


def check_three_samples(name, device, tally, partly, gradients=False):
    """Polywell must take all of some sample, or, with `partly`, some nodes but no whole sample."""
    with polywell.torch.record() as report:
        whole = check_op(name, dtypes_of(name)[0], device, tally, at_most=3, gradients=gradients)
    if partly:
        assert not whole and any(graph.fused for graph in report.graphs)
    else:
        assert whole


@pytest.mark.parametrize("name", NAMES[::12])
def test_a_few_samples(name, device, tally):
    assert check_op(name, dtypes_of(name)[0], device, tally, at_most=2)


@pytest.mark.parametrize("gradients", [False, True])
def test_a_sample_that_falls_back_to_pytorch_does_not_count(gradients, monkeypatch):
    monkeypatch.delitem(RULES, torch.ops.aten.exp.default)
    assert check_op("exp", torch.float32, "cpu", Counter(), at_most=1, gradients=gradients) == 0


@pytest.mark.long
@pytest.mark.parametrize(("name", "dtype"), [(n, d) for n in NAMES for d in dtypes_of(n)], ids=str)
def test_every_sample_on_the_cpu(name, dtype, tally):
    # Max pooling has thousands of samples, each with a kernel of its own.
    whole = check_op(name, dtype, "cpu", tally, at_most=100 if "max_pool" in name else None)
    assert bool(whole) == (dtype.is_floating_point or name not in FLOATS_ONLY)


@pytest.mark.long
@pytest.mark.parametrize("name", list(filter(is_differentiable, NAMES)))
def test_some_gradients_on_the_cpu(name, tally):
    check_three_samples(name, "cpu", tally, partly=name in PARTLY_DIFFERENTIATED, gradients=True)


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_some_samples_on_the_simulator(name, tally):
    # These samples of it have running statistics, which PyTorch's copy_ writes back.
    check_three_samples(name, "sim", tally, partly=name == "nn.functional.instance_norm")
