"""Each op's gradients against PyTorch's: on OpInfo's samples, and at ties, zeros and infinities."""

import itertools
import warnings
from collections import Counter
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from oldest import fails_in_oldest
from test_opinfo import OPS, FirstOfEquals
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

import polywell as pw
from polywell.torch.tensors import DTYPES

aten = torch.ops.aten
INF, NAN = float("inf"), float("nan")

# Their results are no floats, or depend on no float.
WITHOUT_GRADIENTS = """
    eq ne lt le gt ge isnan isinf isposinf isneginf isfinite signbit logical_not logical_and
    logical_or logical_xor bitwise_not bitwise_and bitwise_or bitwise_xor bitwise_left_shift
    bitwise_right_shift one_hot searchsorted bucketize zeros ones zeros_like ones_like arange eye
    tensor rand randn rand_like randn_like randint multinomial argmax argmin any all argsort
""".split()
# PyTorch has nothing to compare them with. test_autograd.py has them.
ELSEWHERE = """
    bitcast external update allow_alias with_memory_order dropout native_dropout
""".split()


def linear_scan(a, b, dim):
    pairs = zip(a.unbind(dim), b.unbind(dim), strict=True)
    states = itertools.accumulate(pairs, lambda h, pair: pair[0] * h + pair[1], initial=0)
    return torch.stack(list(states)[1:], dim)


def grad(output, inputs, grad_output=None):
    return torch.autograd.grad(output, inputs, grad_output, create_graph=True)


class Eager:
    """PyTorch under Polywell's names."""

    linear_scan, grad, cast = map(staticmethod, (linear_scan, grad, torch.Tensor.to))
    f32, f64 = torch.float32, torch.float64

    def __getattr__(self, name):
        homes = (F, torch, torch.Tensor, aten)
        return next(getattr(home, name) for home in homes if hasattr(home, name))


def backward_of(function):
    return lambda dy, *inputs: grad(function(*inputs), inputs, dy)


def statistics(m, x, axes):
    variance, mean = m.var_mean(x, axes, correction=0, keepdim=True)
    return mean, m.rsqrt(variance + 1e-5)


def labels(m):
    return m.tensor([2, 0, 3])


# For ops without an OpInfo entry: functions of a module and of tensors of the shape [3, 4]. A pair
# has a function for each module.
OWN_SAMPLES = {
    "cast": lambda m, x: m.cast(m.cast(x, m.f32), m.f64),
    "detach": lambda m, x: m.detach(x) * x,
    "grad": lambda m, x, y: m.grad(m.sin(x * y), [x, y], y),
    "floor_divide": (
        lambda x, y: pw.floor_divide(x, y) + x,
        lambda x, y: x.detach() // y.detach() + x,
    ),
    "full": (lambda x: pw.full([2], x[0, 0], pw.f64), lambda x: x[0, 0].expand(2)),
    "full_like": (lambda x: pw.full_like(x, x[0, 0]), lambda x: x[0, 0].expand(3, 4)),
    "index": lambda m, x: x[labels(m) % 3, labels(m) - 2],
    "linear_scan": lambda m, a, b: m.linear_scan(a, b, 1),
    "gelu_backward": lambda m, dy, x: m.gelu_backward(dy, x, approximate="tanh"),
    "silu_backward": (lambda dy, x: pw.silu_backward(dy, x), backward_of(F.silu)),
    "sigmoid_backward": lambda m, dy, y: m.sigmoid_backward(dy, y),
    "tanh_backward": lambda m, dy, y: m.tanh_backward(dy, y),
    "threshold_backward": lambda m, dy, x: m.threshold_backward(dy, x, 0.5),
    "_log_softmax_backward_data": lambda m, dy, y: m._log_softmax_backward_data(dy, y, 1, m.f64),
    "max_pool1d_with_indices": lambda m, x: m.max_pool1d_with_indices(x, 2, 1),
    "max_pool2d_with_indices": lambda m, x: m.max_pool2d_with_indices(x[None], 2, 1),
    "max_pool3d_with_indices": lambda m, x: m.max_pool3d_with_indices(x[None, None], [1, 2, 2], 1),
    "adaptive_max_pool1d_with_indices": lambda m, x: m.adaptive_max_pool1d_with_indices(x, 3),
    "adaptive_max_pool2d_with_indices": lambda m, x: m.adaptive_max_pool2d_with_indices(x[None], 2),
    "_fused_rms_norm": (
        lambda x, w: pw._fused_rms_norm(x, [4], w[0], 0.1)[0],
        lambda x, w: F.rms_norm(x, [4], w[0], 0.1),
    ),
    "native_group_norm": lambda m, x, w: m.native_group_norm(x, w[0], w[1], 3, 4, 1, 2, 0.1)[0],
    "cross_entropy_backward": (
        lambda dy, x: pw.cross_entropy_backward(dy[0, 0], x, labels(pw), label_smoothing=0.1),
        lambda dy, x: grad(F.cross_entropy(x, labels(torch), label_smoothing=0.1), x, dy[0, 0]),
    ),
    "native_layer_norm_backward": (
        lambda dy, x, w: pw.native_layer_norm_backward(
            dy, x, [3, 4], *statistics(pw, x, [0, 1]), w
        )[:2],
        backward_of(lambda x, w: F.layer_norm(x, [3, 4], w)),
    ),
    "_fused_rms_norm_backward": (
        lambda dy, x, w: pw._fused_rms_norm_backward(
            dy, x, [3, 4], pw.rsqrt(pw.mean(x * x) + 0.1), w
        ),
        backward_of(lambda x, w: F.rms_norm(x, [3, 4], w, 0.1)),
    ),
    "native_batch_norm_backward": (
        lambda dy, x: pw.native_batch_norm_backward(dy, x, None, None, None, *statistics(pw, x, 0))[
            0
        ],
        backward_of(lambda x: F.batch_norm(x, None, None, training=True)),
    ),
    "native_group_norm_backward": (
        lambda dy, x: pw.native_group_norm_backward(dy, x, *statistics(pw, x, 1), None, 3, 4, 1, 1)[
            0
        ],
        backward_of(lambda x: F.group_norm(x, 1)),
    ),
    "instance_norm_backward": (
        lambda dy, x: pw.instance_norm_backward(dy[None], x[None])[0][0],
        backward_of(lambda x: F.instance_norm(x[None])[0]),
    ),
}


def entries_of(op):
    """Where both have the name, Polywell's op is that of torch.nn.functional."""
    for prefix in ("nn.functional.", ""):
        names = {prefix + name for name in (op.name, *op.aliases)}
        if found := [
            each for each in OPS.values() if each.name in names and each.supports_autograd
        ]:
            return found
    return []


SAMPLED = {
    op.name: entries_of(op)
    for op in pw.list_ops()
    if op.name not in (*WITHOUT_GRADIENTS, *ELSEWHERE, *OWN_SAMPLES)
}


def gradients_of(function, tensors):
    """Under weights that differ from element to element."""
    inputs = [each.detach().clone().requires_grad_(each.requires_grad) for each in tensors]
    outputs = [y for y in tree_leaves(function(*inputs)) if y.requires_grad]
    wanted = [each for each in inputs if each.requires_grad]
    if not outputs:
        return [torch.zeros_like(each) for each in wanted]
    weights = [(torch.arange(y.numel()).reshape(y.shape) % 7 - 2.5).to(y.dtype) for y in outputs]
    return torch.autograd.grad(outputs, wanted, weights, materialize_grads=True)


def assert_same_gradients(ours, theirs, tensors, device="cpu", tolerance=1e-9):
    expected = gradients_of(theirs, tensors)
    actual = gradients_of(pw.fuse(ours, device=device), tensors)
    torch.testing.assert_close(actual, expected, equal_nan=True, rtol=tolerance, atol=tolerance)


# Ops whose OpInfo entries take their arguments in another order.
AS_IN_OPINFO = {
    "einsum": lambda operands, equation: pw.einsum(equation, operands),
    "where": lambda x, condition, other: pw.where(condition, x, other),
    "embedding": lambda table, ids, **options: pw.embedding(ids, table, **options),
    "embedding_bag": lambda table, ids, **options: pw.embedding_bag(ids, table, **options),
}
# PyTorch rounds a constant or a position of these to f32, whatever the dtype.
ROUNDED = ("hardsigmoid", "interpolate", "cast")


def check_sample(name, entry, sample, device):
    """Returns whether the op takes the sample at all."""
    leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
    tensors = {k: leaf for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)}

    def calling(op, translate):
        def function(*given):
            filled = dict(enumerate(map(translate, leaves))) | dict(
                zip(tensors, given, strict=True)
            )
            args, kwargs = tree_unflatten(list(filled.values()), structure)
            results = op(*args, **kwargs)
            # PyTorch does not differentiate the statistics that a norm saves.
            return results[0] if name.startswith("native_") else results

        return function

    op = AS_IN_OPINFO.get(name, getattr(pw, name))
    ours = calling(op, lambda leaf: DTYPES[leaf] if isinstance(leaf, torch.dtype) else leaf)
    try:
        with torch.no_grad():
            pw.fuse(ours)(*tree_map(torch.clone, list(tensors.values())))
    except pw.InternalError:
        raise
    except pw.Error:
        return False
    theirs = calling(entry, lambda leaf: leaf)
    is_rounded = name in ROUNDED or torch.float32 in leaves
    with FirstOfEquals() if name in ("sort", "topk") else nullcontext():
        assert_same_gradients(
            ours, theirs, list(tensors.values()), device, 1e-6 if is_rounded else 1e-9
        )
    return True


def check_op(name, at_most, device, tally):
    taken = 0
    for entry in SAMPLED[name]:
        torch.manual_seed(0)
        samples = list(entry.sample_inputs("cpu", torch.float64, requires_grad=True))
        # Random numbers differ from PyTorch's.
        samples = [each for each in samples if not each.kwargs.get("dropout_p")]
        for sample in samples[:: -(-len(samples) // at_most)]:
            try:
                with warnings.catch_warnings(action="ignore"):
                    is_taken = check_sample(name, entry, sample, device)
            except Exception as error:
                error.add_note(f"{entry.full_name}: {sample.summary()}")
                raise
            tally["passed" if is_taken else f"refused by {name}"] += 1
            taken += is_taken
    assert taken


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    print(f"\nOpInfo samples of gradients: {dict(counts)}")


@pytest.mark.parametrize("name", SAMPLED)
def test_a_few_opinfo_samples(name, tally):
    check_op(name, 2, "cpu", tally)


@pytest.mark.long
@pytest.mark.parametrize("name", SAMPLED)
def test_every_opinfo_sample(name, tally):
    # Pooling has thousands of samples, each with kernels of its own.
    check_op(name, 100, "cpu", tally)


@pytest.mark.long
@pytest.mark.parametrize("name", SAMPLED)
def test_opinfo_samples_on_the_simulator(name, tally):
    check_op(name, 2, "sim", tally)


def both(sample):
    if isinstance(sample, tuple):
        return sample
    return (lambda *x: sample(pw, *x)), (lambda *x: sample(Eager(), *x))


def leaves(*values):
    return [torch.as_tensor(each, dtype=torch.float64).clone().requires_grad_() for each in values]


@pytest.mark.parametrize("name", OWN_SAMPLES)
def test_an_op_without_an_opinfo_entry(name):
    sample = OWN_SAMPLES[name]
    count = arity(sample)
    torch.manual_seed(0)
    tensors = leaves(*torch.randn(count, 3, 4))
    assert_same_gradients(*both(sample), tensors, tolerance=1e-6 if name in ROUNDED else 1e-9)


def arity(sample):
    return (
        sample[0].__code__.co_argcount
        if isinstance(sample, tuple)
        else sample.__code__.co_argcount - 1
    )


KINKS = [-1e3, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 1e3]
LEFT, RIGHT = [0, 0, 1, 0, -1, NAN, 1, 2], [0, 1, 0, -1, 0, 1, NAN, 2]
TIED = [[1, 3, 3, 0], [2, 2, 2, 2], [0, 5, 0, 1]]
MASKED = [[-INF, 1, 2, -INF], [0, -INF, -INF, -INF], [1, 1, 1, 1]]
EMPTY = torch.zeros(0, 3)
EDGES = {
    **dict.fromkeys(
        """relu(x) relu6(x) hardtanh(x) clamp(x,-1,1) clamp(x,min=1) clamp_max(x,1) hardsigmoid(x)
        hardswish(x) softshrink(x) hardshrink(x) leaky_relu(x) elu(x) selu(x) celu(x) mish(x)
        logsigmoid(x) softplus(x) abs(x) logit(x) logit(x,0.5) threshold(x,1,2) pow(x,0) pow(x,3)
        pow(x,-2) pow(x,0.5) pow(x,2.5) sqrt(x) sign(x) gelu(x) silu(x) sigmoid(x)""".split(),
        (KINKS,),
    ),
    **dict.fromkeys(
        """maximum(x,y) minimum(x,y) fmax(x,y) fmin(x,y) hypot(x,y) atan2(x,y) logaddexp(x,y)
        pow(x,y) div(x,y) clamp(x,min=y) clamp(x,y,y) clamp(x,y,y+1)""".split(),
        (LEFT, RIGHT),
    ),
    **dict.fromkeys(
        """amax(x,1) amin(x,[0,1]) max(x) max(x,1)[0] min(x,0)[0] prod(x,1) prod(x) cumprod(x,1)
        cummax(x,1)[0] cummin(x,1)[0] sort(x,stable=True)[0] max_pool1d(x,2,1)
        std(x,1) layer_norm(x,[4])
        adaptive_max_pool2d(x[None],2) grad(prod(x,1),[x],x[:,0])[0] grad(cumprod(x,1),[x],x)[0]
        scatter_reduce(x,0,tensor([[0,0,1,1],[0,2,1,1]]),x[:2],"amax")
        scatter_reduce(x,0,tensor([[0,0,1,1],[0,2,1,1]]),x[:2],"prod")
        index_fill(x,1,tensor([1,3,1]),x[0,1])
        index_put(x,[tensor([0,0])],x[1:]) embedding(tensor([0,1,0]),x,padding_idx=0)""".split(),
        (TIED,),
    ),
    **dict.fromkeys(
        """softmax(x,1) log_softmax(x,1) logsumexp(x,1) cross_entropy(x,tensor([1,0,-100]))
        nan_to_num(x) logcumsumexp(x[1:],1)
        scaled_dot_product_attention(tanh(x),tanh(x),tanh(x),x[:,1:])""".split(),
        (MASKED,),
    ),
    **dict.fromkeys(
        """sum(x,0)+y mean(x,0)*y x*y softmax(x,1)+y cat([x,y[None]]) matmul(x,y) cumsum(x,0)+y
        matmul(transpose(x,0,1),x)+y layer_norm(x,[3],y,y) prod(x,0)*y""".split(),
        (EMPTY, [1, 2, 3]),
    ),
}


class Names(dict):
    def __missing__(self, name):
        return getattr(self["module"], name)


OTHER_TIES = fails_in_oldest("gives the gradient of a tie to one side")


@pytest.mark.parametrize(
    "expression",
    [
        pytest.param(x, marks=OTHER_TIES) if x.startswith(("clamp", "fmax", "fmin")) else x
        for x in EDGES
    ],
)
def test_ties_zeros_infinities_and_empty_axes(expression):
    def function(module, *tensors):
        return eval(expression, {}, Names(zip("xy", tensors, strict=False), module=module))

    assert_same_gradients(
        *both(function),
        leaves(*EDGES[expression]),
        tolerance=1e-6 if expression.startswith(ROUNDED) else 1e-9,
    )
