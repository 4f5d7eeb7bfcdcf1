"""Matrix products and attention, for those that `products.is_worth_taking`."""

from __future__ import annotations

from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell import ops
from polywell._tensor import Tensor
from polywell.torch.rules import Expected, aten, rule

PRODUCT = "a matrix product"  # These two as reasons for leaving a node to PyTorch.
ATTENTION = "attention"


def _is_not_of_floats(*operands: Any) -> str | None:
    first = operands[0]
    return None if first.is_floating_point() and first.element_size() > 1 else PRODUCT


_product = {"kind": "product", "objection": _is_not_of_floats}


@rule(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default, **_product)
def _matmul(_: Expected, a: Tensor, b: Tensor) -> Tensor:
    return ops.matmul(a, b)


@rule(aten._int_mm.default, kind="product")
def _integer_matmul(out: Expected, a: Tensor, b: Tensor) -> Tensor:
    return ops.matmul(a, b, out_dtype=out.dtype)


@rule(aten.addmm.default, **_product)
def _addmm(_: Expected, x: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    return ops.addmm(x, a, b, beta=beta, alpha=alpha)


@rule(aten.baddbmm.default, **_product)
def _baddbmm(_: Expected, x: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    return ops.baddbmm(x, a, b, beta=beta, alpha=alpha)


@rule(aten.addmv.default, **_product)
def _addmv(out: Expected, x: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    return _addmm(out, x[..., None], a, b[:, None], beta, alpha)[:, 0]


def _attention_rule(name: str) -> None:
    """PyTorch has an op for each of its kernels, with the same arguments in other orders."""
    op = getattr(aten, f"_scaled_dot_product_{name}").default
    names = [each.name.replace("attn_bias", "attn_mask") for each in op._schema.arguments]

    def objection(*values: Any) -> str | None:
        given = dict(zip(names, values, strict=True))
        is_square = is_known(given["query"].shape[-2] == given["key"].shape[-2])
        # The kernels differ in the corner at which a causal mask starts.
        is_plain = not given["is_causal"] or (is_square and given.get("attn_mask") is None)
        return None if is_plain and not given["dropout_p"] else ATTENTION

    @rule(op, kind="attention", objection=objection, only_first_result=True)
    def lower(_: Expected, *values: Any) -> list[Tensor]:
        given = dict(zip(names, values, strict=True))
        options = {each: given.get(each) for each in ("attn_mask", "is_causal", "scale")}
        query, key, value = values[:3]
        is_grouped = bool(query.shape[-3] != key.shape[-3])
        return [
            ops.scaled_dot_product_attention(query, key, value, enable_gqa=is_grouped, **options)
        ]


for _name in (
    "flash_attention_for_cpu",
    "flash_attention",
    "efficient_attention",
    "cudnn_attention",
):
    _attention_rule(_name)
