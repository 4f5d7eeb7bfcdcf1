"""Random numbers. The rules are for keyed forms of ATen's ops, which `draws` puts in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from polywell import ops
from polywell._core import DType
from polywell._tensor import Tensor
from polywell.torch.rules import Expected, aten, rule

KEYED: dict[OpOverload, OpOverload] = {}


def _keyed(op: OpOverload) -> OpOverload:
    """An op like this one, but pure: it takes a key, and the number of its first draw."""
    name, _, parameters = str(op._schema).removeprefix("aten::").partition("(")
    torch.library.define(f"polywell::{name}", f"(Tensor key, int first_draw, {parameters}")
    KEYED[op] = getattr(getattr(torch.ops.polywell, op._opname), op._overloadname)
    torch.library.register_fake(KEYED[op], lambda key, first, *args, **kwargs: op(*args, **kwargs))
    return KEYED[op]


def _random_rule(*targets: OpOverload, lower: Callable[..., Any]) -> None:
    rule(*map(_keyed, targets), kind="random", numbers=("low", "high"))(
        lambda out, key, first, *values: lower(out, {"first_draw": first}, *values)
    )


_random_rule(
    aten.rand.default,
    aten.rand_like.default,
    lower=lambda out, place, *_: ops.rand(out.shape, dtype=out.dtype, **place),
)
_random_rule(
    aten.randn.default,
    aten.randn_like.default,
    lower=lambda out, place, *_: ops.randn(out.shape, dtype=out.dtype, **place),
)
_random_rule(
    aten.randint.default,
    lower=lambda out, place, high, *_: ops.randint(0, high, out.shape, **place),
)
_random_rule(
    aten.randint_like.default,
    lower=lambda out, place, x, high, *_: ops.randint(0, high, out.shape, **place),
)
_random_rule(
    aten.randint_like.low_dtype,
    lower=lambda out, place, x, low, high, *_: ops.randint(low, high, out.shape, **place),
)
_random_rule(
    aten.randint.low,
    lower=lambda out, place, low, high, *_: ops.randint(low, high, out.shape, **place),
)
_random_rule(
    aten.native_dropout.default,
    lower=lambda out, place, x, p, train: ops.native_dropout(x, p, train is not False, **place),
)
_random_rule(
    aten.multinomial.default,
    lower=lambda out, place, *values: ops.multinomial(*values, **place),
)


# Other distributions. A narrow float is drawn in f32, and rounded last.


def _drawn(draw: Callable[..., Tensor], out: Expected, place: dict[str, int]) -> Tensor:
    return draw(out.shape, dtype=DType.f64 if out.dtype == DType.f64 else DType.f32, **place)


def _uniform(out: Expected, place: dict[str, int], _: Tensor, low: float, high: float) -> Tensor:
    values = ops.cast(_drawn(ops.rand, out, place) * (high - low) + low, out.dtype)
    return ops.where(values == high, low, values)  # Rounding may reach the excluded end.


def _normal(out: Expected, place: dict[str, int], mean: Any, std: Any, *ignored: Any) -> Tensor:
    return _drawn(ops.randn, out, place) * std + mean


def _exponential(out: Expected, place: dict[str, int], _: Tensor, rate: float) -> Tensor:
    """Never 0, since samplers divide by it."""
    least = 2.0**-53 if out.dtype == DType.f64 else 2.0**-24
    return -ops.log1p(-ops.clamp(_drawn(ops.rand, out, place), min=least)) / rate


_random_rule(aten.bernoulli.p, lower=lambda out, place, x, p: ops.rand(out.shape, **place) < p)
_random_rule(
    aten.bernoulli.default,
    aten.bernoulli.Tensor,
    lower=lambda out, place, *operands: _drawn(ops.rand, out, place) < operands[-1],
)
_random_rule(aten.uniform.default, lower=_uniform)
_random_rule(aten.exponential.default, lower=_exponential)
_random_rule(
    aten.normal.Tensor_Tensor,
    aten.normal.Tensor_float,
    aten.normal.float_Tensor,
    aten.normal.float_float,
    lower=_normal,
)
_random_rule(
    aten.normal_functional.default,
    lower=lambda out, place, x, mean, std: _normal(out, place, mean, std),
)
