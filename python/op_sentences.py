"""Says what each op does, from the comments of ops.h."""

import functools
import re
from pathlib import Path

import _core

HEADER = Path(__file__).parents[1] / "include/polywell/ops.h"


# For ops that ops.h lacks, or leaves to a heading or to their neighbour's comment. Where it does
# have a comment on such an op, that follows.
OPENINGS = {
    "clamp_min": "The input, but at least `min`.",
    "clamp_max": "The input, but at most `max`.",
    "clone": "The same values, in memory of their own.",
    "exp": "e to the power of x.",
    "exp2": "2 to the power of x.",
    "expm1": "exp(x) - 1, accurate near 0.",
    "log": "The natural logarithm.",
    "log2": "The logarithm to base 2.",
    "log10": "The logarithm to base 10.",
    "log1p": "log(1 + x), accurate near 0.",
    **{
        f"{inverse}{name}{hyperbolic}": (
            f"The {'inverse ' * len(inverse)}{'hyperbolic ' * len(hyperbolic)}{word}."
        )
        for name, word in (("sin", "sine"), ("cos", "cosine"), ("tan", "tangent"))
        for inverse in ("", "a")
        for hyperbolic in ("", "h")
    },
    "atan2": "The angle of the point (other, input), in radians.",
    "erf": "The error function.",
    "erfc": "1 - erf(x), accurate for large x.",
    "lgamma": "The logarithm of the gamma function's magnitude.",
    **{
        name: f"Whether input {sign} other."
        for name, sign in zip("eq ne lt le gt ge".split(), "== != < <= > >=".split(), strict=True)
    },
    "isnan": "Whether each element is NaN.",
    "isinf": "Whether each element is infinite.",
    "isposinf": "Whether each element is positive infinity.",
    "isneginf": "Whether each element is negative infinity.",
    "isfinite": "Whether each element is neither infinite nor NaN.",
    "signbit": "Whether each element's sign bit is set.",
    "logical_not": "Whether each element is zero.",
    "logical_and": "Whether both are not zero.",
    "logical_or": "Whether either is not zero.",
    "logical_xor": "Whether exactly one is not zero.",
    "bitwise_not": "Inverts each bit of integers or bools.",
    "bitwise_and": "The bits that are set in both.",
    "bitwise_or": "The bits that are set in either.",
    "bitwise_xor": "The bits that are set in exactly one.",
    "bitwise_left_shift": "Shifts integers left by `other` bits.",
    "bitwise_right_shift": "Shifts integers right by `other` bits, keeping their sign.",
    "sigmoid": "1 / (1 + exp(-x)).",
    "logsigmoid": "log(sigmoid(x)), without overflow.",
    "relu": "x where it is positive, else 0.",
    "relu6": "x clamped to [0, 6].",
    "leaky_relu": "x where it is positive, else negative_slope * x.",
    "elu": "x where it is positive, else alpha * (exp(x) - 1).",
    "celu": "x where it is positive, else alpha * (exp(x / alpha) - 1).",
    "selu": "An elu, scaled so as to keep a mean of 0 and a variance of 1.",
    "gelu": "x times the standard normal distribution function of x.",
    "silu": "x * sigmoid(x).",
    "mish": "x * tanh(softplus(x)).",
    "softplus": "log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold.",
    "softsign": "x / (1 + abs(x)).",
    "hardtanh": "x clamped to [min_val, max_val].",
    "hardsigmoid": "x / 6 + 1 / 2, clamped to [0, 1].",
    "hardswish": "x * hardsigmoid(x).",
    "hardshrink": "x where its magnitude is above lambd, else 0.",
    "softshrink": "x moved towards 0 by lambd, but not past it.",
    "tanhshrink": "x - tanh(x).",
    "unbind": "A view of each position of an axis, which goes away.",
    "bucketize": "For each element, how many sorted boundaries are below it.",
    "scatter_add": "Adds each element of the source where the index says along the axis.",
    "scatter_reduce": "Combines each element of the source with the one that the index names.",
    "zeros": "A tensor of zeros, by default of f32.",
    "ones": "A tensor of ones, by default of f32.",
    "full_like": "One value throughout, in the input's shape and by default its dtype.",
    "zeros_like": "Zeros in the input's shape and by default its dtype.",
    "ones_like": "Ones in the input's shape and by default its dtype.",
    "rand_like": "Uniform in [0, 1), in the input's shape and by default its dtype.",
    "randn_like": "Standard normal, in the input's shape and by default its dtype.",
    "native_dropout": "The result of dropout, and the mask of the elements that it kept.",
    "sum": "The sum over the axes, by default over all.",
    "prod": "The product over the axes, by default over all.",
    "mean": "The average over the axes, by default over all.",
    "argmax": "Finds the largest element.",
    "argmin": "The first position of the smallest element, in row-major order among the axes.",
    "max": "The largest element; with an axis, `values` and `indices`; with a tensor, `maximum`.",
    "min": "The smallest element; with an axis, `values` and `indices`; with a tensor, `minimum`.",
    "std": "The standard deviation: the square root of `var`.",
    "std_mean": "The standard deviation and the mean.",
    "cumsum": "The sum so far along an axis.",
    "cumprod": "The product so far along an axis.",
    "sort": "Sorts along an axis.",
    "argsort": "The positions that would sort an axis.",
    **{f"max_pool{n}d_with_indices": "Each window's largest, and its position." for n in (1, 2, 3)},
    **{
        f"adaptive_{name}_pool{n}d{suffix}": f"The {what} of windows that cover the input."
        for name, suffix, what in (
            ("max", "", "largest"),
            ("max", "_with_indices", "largest, and its position,"),
            ("avg", "", "mean"),
        )
        for n in (1, 2)
    },
    "conv1d": "A convolution along one spatial axis.",
    "conv2d": "A convolution along two spatial axes, otherwise like `conv1d`.",
    "mv": "The product of a matrix and a vector.",
    "dot": "The inner product of two vectors.",
    "outer": "The outer product of two vectors.",
    "einsum": "Sums products over the axes that an equation names.",
    "scaled_dot_product_attention": "softmax(query @ key.mT * scale + mask) @ value.",
    "softmax": "exp(x) / sum(exp(x)) along an axis, without overflow.",
    "log_softmax": "x - logsumexp(x) along an axis.",
    "layer_norm": "Normalizes to a mean of 0 and a variance of 1, then scales and shifts.",
    "rms_norm": "Divides by the root of the mean square over the last axes, then scales.",
    "batch_norm": "Normalizes each channel over the batch and the spatial axes.",
    "instance_norm": "Normalizes each channel of each sample over the spatial axes.",
    "group_norm": "Normalizes each group of channels of each sample.",
    "cross_entropy": "The negative log-likelihood of the target under the softmax of the logits.",
    "nll_loss": "The negative log-likelihood of class indices, given log-probabilities.",
    **{
        f"native_{name}_norm": f"The result of `{name}_norm`, the mean, and 1 / sqrt(var + eps)."
        for name in ("layer", "batch", "group")
    },
    "_fused_rms_norm": "The result of `rms_norm`, and the reciprocal of what it divided by.",
}


@functools.cache
def comments() -> tuple[dict[str, str], dict[str, str]]:
    """By function: the comment right above it, and else the last comment or heading before it."""
    own: dict[str, str] = {}
    shared: dict[str, str] = {}
    pattern = r"((?:^///? .*\n)+)|^(?:Tensor\w*|std::vector<Tensor>) (\w+)\("
    latest, latest_end = "", 0
    for match in re.finditer(pattern, HEADER.read_text(), re.MULTILINE):
        if match[1]:
            lines = [line.lstrip("/ ") for line in match[1].splitlines()]
            latest, latest_end = " ".join(lines).replace("`{}`", "None"), match.end()
        else:
            (own if match.start() == latest_end else shared).setdefault(match[2], latest)
    return own, shared


def sentence_of(op: _core.OpDescription) -> str:
    own, shared = comments()
    names = [op.name, *op.aliases]
    opening = OPENINGS.get(op.name)
    if backward := [name for name in names if name.endswith("_backward")]:
        forward = min(backward, key=len).removesuffix("_backward")
        opening = f"Takes the gradient of the result of `{forward}` back to its operands."
    comment = next((own[name] for name in names if name in own), None)
    # Such a comment makes sense only below its neighbour's.
    parts = [
        part for part in (opening, comment) if part and not part.startswith(("Likewise", "Also"))
    ]
    if not parts:
        parts = [shared[name] for name in names if name in shared][:1]
    if not parts:
        raise SystemExit(f"{op.name} has no comment in {HEADER}, and no opening in {__file__}")
    return " ".join(parts)
