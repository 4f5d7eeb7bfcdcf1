"""What each ATen op means in Polywell's ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell import _core, ops
from polywell._core import DType
from polywell._tensor import Tensor, call
from polywell.torch import dtypes
from polywell.torch.metadata import value_of
from polywell.torch.rules import RULES, Expected, Rule, parameters_of, rule

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims


def _overloads(name: str) -> list[OpOverload]:
    packet = getattr(aten, name, None)
    names = packet.overloads() if isinstance(packet, OpOverloadPacket) else []
    return [op for each in names if not (op := getattr(packet, each))._schema.is_mutable]


def _adopt(overload: OpOverload, op: _core.OpDescription, is_foreach: bool = False) -> None:
    """Maps an ATen op to one of the op table, if that has all of its parameters."""
    ours = [parameter.name for parameter in op.parameters]
    theirs = parameters_of(overload)
    if len(theirs) > len(ours) or not overload._schema.returns:
        return
    names = [each.name if each.kwarg_only else ours[k] for k, each in enumerate(theirs)]
    if set(names) <= set(ours):
        RULES[overload] = Rule(
            lambda _, *values: call(
                op.name, **{n: v for n, v in zip(names, values, strict=True) if v is not None}
            ),
            promotes=True,
            is_foreach=is_foreach,
        )


def _adopt_pointwise_ops() -> None:
    for op in _core.list_ops():
        if op.category != "pointwise":
            continue
        for name in (op.name, *op.aliases):
            for overload in _overloads(name):
                if torch.Tag.pointwise in overload.tags:
                    _adopt(overload, op)
        for overload in _overloads(f"_foreach_{op.name}"):
            # There, a tensor holds one number for each position of the lists.
            if not (op.name.startswith("addc") and overload._overloadname == "Tensor"):
                _adopt(overload, op, is_foreach=True)


def _same_as(op: str, *targets: Any, **traits: Any) -> None:
    rule(*targets, **traits)(lambda _, *values: call(op, *values))


_adopt_pointwise_ops()
_same_as("floor_divide", aten.floor_divide.default, aten.floor_divide.Scalar, promotes=True)
_same_as("gelu", aten.gelu.default)
_same_as("hardswish", aten.hardswish.default)
_same_as("bitwise_left_shift", aten.__lshift__.Tensor, aten.__lshift__.Scalar)
_same_as("bitwise_right_shift", aten.__rshift__.Tensor, aten.__rshift__.Scalar)


@rule(aten.pow.Scalar, promotes=True)
@rule(aten._foreach_pow.ScalarAndTensor, promotes=True, is_foreach=True)
def _power_of_a_number(out: Expected, base: Any, exponent: Tensor) -> Tensor:
    """Unlike other numbers, it is rounded to a narrow dtype first."""
    return ops.pow(ops.cast(base, out.dtype), exponent)


# Copies and conversions.


@rule(aten.clone.default, aten._to_copy.default, aten.lift_fresh_copy.default)
@rule(prims.convert_element_type.default)
def _itself(_: Expected, x: Tensor, *ignored: Any) -> Tensor:
    return x


@rule(aten.copy.default, aten.fill.Tensor)
@rule(aten._foreach_copy.default, is_foreach=True)
def _copy(out: Expected, _: Tensor, source: Tensor) -> Tensor:
    return ops.expand(source, out.shape)


# Views.


@rule(aten.view.default, aten._unsafe_view.default, aten.reshape.default, kind="view")
@rule(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, kind="view")
def _reshape(out: Expected, x: Tensor, *ignored: Any) -> Tensor:
    return ops.reshape(x, out.shape)


@rule(aten.expand.default, kind="view")
def _expand(out: Expected, x: Tensor, *ignored: Any) -> Tensor:
    return ops.expand(x, out.shape)


@rule(aten.t.default, kind="view")
def _t(_: Expected, x: Tensor) -> Tensor:
    return ops.transpose(x, 0, -1) if x.ndim == 2 else x


@rule(aten.slice.Tensor, kind="view")
def _slice(_: Expected, x: Tensor, dim: int, start: Any, end: Any, step: Any) -> Tensor:
    # ATen spells "to the end" as the largest i64.
    return ops.slice(x, dim, start, None if isinstance(end, int) and end >= 2**62 else end, step)


@rule(prims.broadcast_in_dim.default, kind="view")
def _broadcast_in_dim(out: Expected, x: Tensor, _: Any, dims: list[int]) -> Tensor:
    for axis in range(len(out.shape)):
        x = x if axis in dims else ops.unsqueeze(x, axis)
    return ops.expand(x, out.shape)


rule(aten.alias.default, aten.detach.default, kind="view")(_itself)
_same_as("unsqueeze", aten.unsqueeze.default, kind="view")
_same_as("permute", aten.permute.default, kind="view")
_same_as("transpose", aten.transpose.int, kind="view")
_same_as("select", aten.select.int, kind="view")
_same_as("split", aten.split.Tensor, aten.split_with_sizes.default, kind="view")
_same_as("split", aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes.default, kind="view")
_same_as("unbind", aten.unbind.int, kind="view")


# Rearrangements.

_same_as("flip", aten.flip.default, prims.rev.default)
_same_as("repeat", aten.repeat.default)
_same_as("stack", aten.stack.default)
_same_as("tril", aten.tril.default)
_same_as("triu", aten.triu.default)
rule(aten.constant_pad_nd.default)(lambda _, x, pad, value: ops.pad(x, pad, "constant", value))
for _mode, _prefix in (("reflect", "reflection"), ("replicate", "replication")):
    rule(*(getattr(aten, f"{_prefix}_pad{rank}d").default for rank in (1, 2, 3)))(
        lambda _, x, pad, mode=_mode: ops.pad(x, pad, mode)
    )


def _within_one_turn(x: Any, shifts: list[Any], dims: list[int]) -> list[Any]:
    """A shift that is known only at run time may be any integer, but travels as a size."""
    tensor = value_of(x)
    extents = [tensor.shape[dim] for dim in dims] if dims and tensor.ndim else [tensor.numel()]
    shorter = [
        shift % extent if isinstance(shift, torch.SymInt) and not is_known(extent == 0) else shift
        for shift, extent in zip(shifts, extents, strict=True)
    ]
    return [x, shorter, dims]


@rule(aten.roll.default, simplify=_within_one_turn)
def _roll(_: Expected, x: Tensor, shifts: list[Any], dims: list[int]) -> Tensor:
    return ops.roll(x, shifts, dims or None)


@rule(aten.cat.default)
def _cat(out: Expected, parts: list[Tensor], dim: int) -> Tensor:
    # PyTorch skips empty vectors, whatever the rank of the others.
    return ops.cat([ops.cast(p, out.dtype) for p in parts if p.ndim == len(out.shape)], dim)


def _positions(x: Tensor, dim: int) -> Tensor:
    """0, 1, 2... along one axis of x, ready to broadcast."""
    return ops.reshape(ops.arange(x.shape[dim]), [-1] + [1] * (x.ndim - 1 - dim % x.ndim))


@rule(aten.slice_scatter.default)
def _slice_scatter(
    out: Expected, x: Tensor, source: Tensor, dim: int, start: Any, end: Any, step: Any
) -> Tensor:
    dim %= x.ndim
    count = source.shape[dim]
    if count == 0:
        return x
    before = ops.slice(x, dim, 0, start or 0).shape[dim]

    def pad_axis(values: Tensor, axis: int, low: Any, high: Any) -> Tensor:
        return ops.pad(values, [0, 0] * (values.ndim - 1 - axis) + [low, high])

    def spread(values: Tensor) -> Tensor:
        if step != 1:
            spaced = pad_axis(ops.unsqueeze(values, dim + 1), dim + 1, 0, step - 1)
            values = ops.flatten(spaced, dim, dim + 1)
        return pad_axis(values, dim, before, x.shape[dim] - before - count * step)

    inside = spread(ops.ones_like(source, dtype=DType.boolean))
    return ops.where(inside, spread(dtypes.convert(source, out.dtype)), x)


@rule(aten.select_scatter.default)
def _select_scatter(out: Expected, x: Tensor, source: Tensor, dim: int, index: Any) -> Tensor:
    chosen = _positions(x, dim) == (index + x.shape[dim] if index < 0 else index)
    return ops.where(chosen, ops.unsqueeze(dtypes.convert(source, out.dtype), dim), x)


# Indexing.

_same_as("index_select", aten.index_select.default)
# An empty index may have any dtype.
rule(aten.gather.default)(lambda _, x, dim, index: ops.gather(x, dim, ops.cast(index, DType.i64)))
rule(aten.embedding.default)(lambda _, table, ids, *ignored: ops.embedding(ids, table))


def _not_one_per_row(x: Any, dim: int, index: Any, value: Any) -> str | None:
    fits = x.ndim == index.ndim > 0 and all(
        is_known(index.shape[k] == (1 if k == dim % x.ndim else x.shape[k])) for k in range(x.ndim)
    )
    return None if fits else "it does not write exactly one element of each row"


@rule(aten.scatter.value, objection=_not_one_per_row)
def _scatter_one(out: Expected, x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    positions = _positions(x, dim)
    # Gathering the index from the positions changes nothing, but reports one that is out of range.
    checked = ops.gather(ops.expand(positions, out.shape), dim, index)
    return ops.masked_fill(x, positions == checked, value)


def _has_mask(_: Any, indices: list[Any]) -> str | None:
    masked = any(each is not None and each.dtype in (torch.bool, torch.uint8) for each in indices)
    return "its size depends on a mask" if masked else None


@rule(aten.index.Tensor, aten._unsafe_index.Tensor, objection=_has_mask)
def _index(out: Expected, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    flat: Any = 0
    valid: Any = True
    for axis, index in given.items():
        size = x.shape[axis]
        position = ops.cast(index, DType.i64)
        position = ops.where(position < 0, position + size, position)
        flat, valid = position + flat * size, (position >= 0) & (position < size) & valid

    # The indexed axes merge into one. It stays in their place if they were adjacent.
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    others = [axis for axis in range(x.ndim) if axis not in given]
    gathered = ops.permute(x, [*others[:first], *given, *others[first:]])
    merged = ops.flatten(gathered, first, first + len(given) - 1)
    return ops.reshape(
        ops.index_select(merged, first, ops.flatten(ops.where(valid, flat, -1))), out.shape
    )


# Factories.


def _filled_with(position: int) -> Callable[..., Tensor]:
    def lower(out: Expected, *values: Any) -> Tensor:
        # The conversion of the result knows how this PyTorch overflows.
        dtype = DType.f32 if out.dtype == DType.f8e4m3 else out.dtype
        return ops.full(out.shape, values[position], dtype=dtype)

    return lower


rule(aten.scalar_tensor.default, kind="source")(_filled_with(0))
rule(aten.full.default, aten.full_like.default, aten.fill.Scalar, kind="source")(_filled_with(1))
rule(aten.new_full.default, kind="source")(_filled_with(2))


@rule(aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default, kind="source")
@rule(aten.empty.memory_format, aten.empty_like.default, aten.new_empty.default, kind="source")
@rule(aten.zero.default, aten.empty_permuted.default, kind="source")
def _zeros(out: Expected, *ignored: Any) -> Tensor:
    return ops.full(out.shape, 0, dtype=out.dtype)


@rule(aten.ones.default, aten.ones_like.default, aten.new_ones.default, kind="source")
def _ones(out: Expected, *ignored: Any) -> Tensor:
    return ops.full(out.shape, 1, dtype=out.dtype)


def _arange(out: Expected, start: Any = 0, step: Any = 1) -> Tensor:
    steps = ops.arange(out.shape[0])
    if not dtypes.is_float(out.dtype):
        start, step = (int(x) if isinstance(x, float) else x for x in (start, step))
    if isinstance(start, float) or isinstance(step, float):
        steps = ops.cast(steps, DType.f64)
    return steps * step + start


rule(aten.arange.default, kind="source")(lambda out, end, dtype: _arange(out))
rule(aten.arange.start, kind="source")(lambda out, start, end, dtype: _arange(out, start))
rule(aten.arange.start_step, kind="source")(lambda out, a, b, step, dtype: _arange(out, a, step))
rule(prims.iota.default, kind="source", numbers=("start", "step"))(
    lambda out, n, a, step, dtype: _arange(out, a, step)
)


@rule(aten.eye.default, aten.eye.m, kind="source")
def _eye(out: Expected, *ignored: Any) -> Tensor:
    return ops.eye(out.shape[0], out.shape[1], dtype=out.dtype)


# Random numbers. The rules are for keyed forms of ATen's ops, which `draws` puts in their place.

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
    aten.randint.low,
    lower=lambda out, place, low, high, *_: ops.randint(low, high, out.shape, **place),
)
_random_rule(aten.bernoulli.p, lower=lambda out, place, x, p: ops.rand(out.shape, **place) < p)
_random_rule(
    aten.native_dropout.default,
    lower=lambda out, place, x, p, train: ops.native_dropout(x, p, train is not False, **place),
)


# Reductions.


def _accumulate(op: str) -> Callable[..., Tensor]:
    def lower(out: Expected, x: Tensor, *values: Any) -> Tensor:
        dim, keepdim = values[:2] if len(values) == 3 else (None, False)
        result: Tensor = call(op, x, None if dim == [] else dim, keepdim, dtype=out.dtype)
        return result

    return lower


rule(aten.sum.default, aten.sum.dim_IntList, kind="reduction")(_accumulate("sum"))
rule(aten.mean.default, aten.mean.dim, kind="reduction")(_accumulate("mean"))
rule(aten.prod.default, aten.prod.dim_int, kind="reduction")(_accumulate("prod"))

for _name in ("max", "min", "any", "all"):
    _same_as(_name, getattr(aten, _name).default, getattr(aten, _name).dim, kind="reduction")
for _name in ("argmax", "argmin"):
    _same_as(_name, getattr(aten, _name).default, kind="reduction")
for _name in ("amax", "amin", "logsumexp"):
    rule(getattr(aten, _name).default, kind="reduction", promotes=True)(
        lambda _, x, dim, keepdim, op=_name: call(op, x, dim or None, keepdim)
    )
for _name in ("any", "all"):
    rule(getattr(aten, _name).dims, kind="reduction")(
        lambda _, x, dim, keepdim, op=_name: x != 0 if dim == [] else call(op, x, dim, keepdim)
    )
for _name in ("var", "std", "var_mean", "std_mean"):
    rule(getattr(aten, _name).correction, kind="reduction", sizes=("correction",))(
        lambda _, x, dim, correction, keepdim, op=_name: call(
            op, x, dim or None, keepdim=keepdim, correction=correction
        )
    )
for _name in ("softmax", "log_softmax"):
    rule(getattr(aten, "_" + _name).default)(
        lambda out, x, dim, to_float, op=_name: call(op, x, dim, dtype=out.dtype)
    )
# PyTorch's decomposition of this one would use as_strided.
_same_as("native_group_norm", aten.native_group_norm.default)
