"""On a CPU, short attention as two products with a fused softmax between them.

PyTorch's own kernel works in tiles, so as never to hold the scores. Where those fit the cache
anyway, batched products are the faster, and backward need not compute the scores again.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell.torch.products import FEW_ROWS_ON_CPU
from polywell.torch.rules import aten

_LONGEST = 128
_MOST_SCORES = 2**20


def _is_short(query: Tensor, key: Tensor, dropout: float) -> bool:
    queries, keys = query.shape[-2], key.shape[-2]
    conditions = (
        query.dtype == torch.float32 and not dropout,
        queries > FEW_ROWS_ON_CPU,  # Polywell's own attention takes fewer.
        queries <= _LONGEST,
        keys <= _LONGEST,
        math.prod(query.shape[:-1]) * keys <= _MOST_SCORES,
    )
    return all(map(is_known, conditions))


def _grouped(x: Tensor, key: Tensor) -> Tensor:
    """The heads that share a key's become further rows."""
    return x.reshape(*key.shape[:2], -1, x.shape[-1])


def _scale(query: Tensor, scale: float | None) -> float:
    return query.shape[-1] ** -0.5 if scale is None else scale


def _scores(
    query: Tensor, key: Tensor, is_causal: bool, mask: Tensor | None, scale: float | None
) -> Tensor:
    scores = (_grouped(query, key) @ key.mT).view(*query.shape[:-1], -1) * _scale(query, scale)
    if is_causal:
        rows, columns = (torch.arange(size, device=query.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows[:, None], -math.inf)
    return scores if mask is None else scores + mask


def _laid_out(results: tuple[Tensor, ...], examples: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Later views count on the strides that PyTorch's kernel gives."""

    def like(x: Tensor, example: Tensor) -> Tensor:
        order = sorted(range(x.ndim), key=lambda axis: -example.stride(axis))
        return x.permute(order).contiguous().permute([order.index(k) for k in range(x.ndim)])

    return tuple(map(like, results, examples))


def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    if not _is_short(query, key, dropout_p):
        return NotImplemented
    scores = _scores(query, key, is_causal, attn_mask, scale)
    # A row that is masked whole gives zeros.
    peak = scores.amax(-1, keepdim=True)
    peak = peak.masked_fill(peak == -math.inf, 0)
    powers = (scores - peak).exp()
    total = powers.sum(-1, keepdim=True)
    total = total.masked_fill(total == 0, 1)
    result = (_grouped(powers * total.reciprocal(), key) @ value).view(*query.shape[:-1], -1)
    examples = torch.empty_like(query), _heads_inner(query)[..., 0]
    return _laid_out((result, (peak + total.log())[..., 0]), examples)


def _heads_inner(x: Tensor) -> Tensor:
    return x.new_empty(x.transpose(1, 2).shape).transpose(1, 2)


def _backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    log_total: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    if not _is_short(query, key, dropout_p):
        return NotImplemented
    scores = _scores(query, key, is_causal, attn_mask, scale)
    weights = _grouped((scores - log_total[..., None]).exp(), key)
    gradient = _grouped(gradient, key)
    shares = weights * (gradient @ value.mT)
    of_scores = (shares - weights * shares.sum(-1, keepdim=True)) * _scale(query, scale)
    gradients = (
        (of_scores @ key).view(query.shape),
        of_scores.mT @ _grouped(query, key),
        weights.mT @ gradient,
    )
    return _laid_out(gradients, tuple(map(_heads_inner, gradients)))


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten._scaled_dot_product_flash_attention_for_cpu.default: _forward,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _backward,
}
