"""On NumPy's arrays, subscripts read and write what NumPy's do."""

import itertools
import random

import numpy as np
import pytest

import polywell as pw

SHAPE = (4, 5, 6)


def array(shape=SHAPE):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_as_numpy(body, shapes=(SHAPE,), device="cpu"):
    scope = {}
    exec(f"def function(x, i):\n    {body}", scope)
    fusion = pw.fuse(scope["function"], device=device)
    for shape in shapes:
        ours, theirs, i = array(shape), array(shape), np.array([2, -1])
        np.testing.assert_array_equal(fusion(ours, i), scope["function"](theirs, i), strict=True)
        np.testing.assert_array_equal(ours, theirs)
    return fusion


def random_key(draw):
    def part():
        bounds = [draw.choice([None, None, *range(-7, 8)]) for _ in range(2)]
        sliced = slice(*bounds, draw.choice([None, 2, -1, -1, -2, -3]))
        return draw.choice(
            [sliced, sliced, slice(None), draw.randrange(-4, 4), [3, -4], [[1], [2]]]
        )

    parts = [part() for _ in range(draw.randrange(1, 4))]
    for extra in draw.sample([None, None, ...], draw.randrange(3)):
        parts.insert(draw.randrange(len(parts) + 1), extra)
    return tuple(parts)


def test_every_backward_slice_of_an_axis():
    bounds = [None, -7, -5, -2, -1, 0, 2, 4, 7]
    keys = [slice(*each) for each in itertools.product(bounds, bounds, [-1, -3])]

    def function(join, x):
        return join([x[key] for key in keys]), [x[key].shape[0] for key in keys]

    def traced(x):
        joined, lengths = function(pw.cat, x)
        return joined, pw.tensor([int(length) for length in lengths])

    for got, want in zip(pw.fuse(traced)(array([5])), function(np.hstack, array([5])), strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("seed", range(3))
def test_random_subscripts_read_and_write(seed):
    draw = random.Random(seed)
    keys = [random_key(draw) for _ in range(12)]

    def function(arrays):
        read = [x[key] * 1 for x, key in zip(arrays, keys, strict=True)]
        for x, key, old in zip(arrays, keys, read, strict=True):
            x[key] = -old
        return read

    ours, theirs = [array() for _ in keys], [array() for _ in keys]
    got, want = pw.fuse(function)(ours) + ours, function(theirs) + theirs
    for key, actual, expected in zip(keys * 2, got, want, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True, err_msg=str(key))


@pytest.mark.parametrize(
    "body",
    [
        "x[::-1] = x",
        "x[::-1][0] += 1; x[:, 3:0:-2][..., ::-1] *= 2",
        "v = x[::-1, ::-2]; x += 1; return v",
        "x[i, ::-1] = x[0]; return x[0, ::-1, i]",
        "x[1, :, i] += x[0, :, 0]",
        "x[:, i, ..., i] = 0; return x[:, i, ..., i] + x[0, 0, :4]",
        "x[0] = x[None, None, 1]",
        "return x[[True, False, False, True], (0, 1)]",
    ],
)
def test_it_does_what_numpy_does(device, body):
    assert_as_numpy(body, device=device)


@pytest.mark.parametrize(
    "body",
    [
        "return x[::-1]",
        "return x[::-2]",
        "n = x.shape[0]; return x[n - 2 : n // 2 : -3]",
        "x[-2:3:-2] += 1",
    ],
)
def test_one_plan_serves_other_sizes(body):
    assert assert_as_numpy(body, [(40, 8), (43, 8), (50, 8)]).compilations == 1


def test_a_backward_write_moves_only_its_part(device, bytes_moved):
    fusion = assert_as_numpy("x[9:3:-2] += 1", [(300, 200)], device)
    graph = fusion.graph_text(array((300, 200)), np.array([2, -1]))
    assert 0 < bytes_moved(graph) < array((300, 200)).nbytes / 20


def test_each_library_places_the_axes_by_its_own_rule():
    import torch

    fusion = pw.fuse(lambda x: x[0, :, [1, 2]])
    assert (fusion(array()).shape, fusion(torch.from_numpy(array())).shape) == ((2, 5), (5, 2))


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda x: x[::0], pw.Error, "cannot be zero"),
        (lambda x: x[x.argmax() :: -1], pw.Error, "integers or sizes"),
        (lambda x: x[..., ...], IndexError, "only one ellipsis"),
        (lambda x: x[[True, False]], IndexError, "2 bools for an axis of size 4"),
    ],
)
def test_a_mistake_is_refused_with_the_cause(function, error, cause):
    with pytest.raises(error, match=cause):
        pw.fuse(function)(array())
