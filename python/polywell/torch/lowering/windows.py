"""Pooling, im2col and depthwise convolutions."""

from __future__ import annotations

import math
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from polywell import ops
from polywell._tensor import Tensor, call
from polywell.torch import dtypes
from polywell.torch.rules import (
    CONVOLUTION,
    Expected,
    aten,
    rule,
    same_as,
)


def _averages_integers(x: Any, *ignored: Any) -> str | None:
    return None if x.is_floating_point() else "it averages integers"


for _name in ("max_pool2d_with_indices", "max_pool3d_with_indices"):
    same_as(_name, getattr(aten, _name).default, kind="reduction")
for _name in ("avg_pool2d", "avg_pool3d"):
    same_as(_name, getattr(aten, _name).default, kind="reduction", objection=_averages_integers)
same_as("adaptive_max_pool2d_with_indices", aten.adaptive_max_pool2d.default, kind="reduction")
same_as("adaptive_avg_pool2d", aten._adaptive_avg_pool2d.default, kind="reduction")
same_as("unfold", aten.im2col.default)


# Adaptive pooling over three axes pools each plane, and then along the depth.


def _as_planes(x: Tensor) -> Tensor:
    return ops.reshape(x, [math.prod(x.shape[:-2]), *x.shape[-2:]])


def _as_columns(planes: Tensor, x: Tensor) -> Tensor:
    return ops.reshape(planes, [math.prod(x.shape[:-3]), x.shape[-3], math.prod(planes.shape[1:])])


@rule(aten._adaptive_avg_pool3d.default, kind="reduction")
def _adaptive_avg_pool3d(out: Expected, x: Tensor, size: list[Any]) -> Tensor:
    means = _as_columns(ops.adaptive_avg_pool2d(_as_planes(dtypes.widen(x)), size[1:]), x)
    return ops.reshape(ops.adaptive_avg_pool2d(means, [size[0], means.shape[2]]), out.shape)


@rule(aten.adaptive_max_pool3d.default, kind="reduction")
def _adaptive_max_pool3d(out: Expected, x: Tensor, size: list[Any]) -> list[Tensor]:
    planes = ops.adaptive_max_pool2d_with_indices(_as_planes(x), size[1:])
    maxima, within_plane = (_as_columns(each, x) for each in planes)
    maxima, places = ops.adaptive_max_pool2d_with_indices(maxima, [size[0], maxima.shape[2]])
    depths = places // maxima.shape[2]
    indices = depths * math.prod(x.shape[-2:]) + ops.gather(within_plane, 1, depths)
    return [ops.reshape(each, out.shape) for each in (maxima, indices)]


# Convolutions.


def is_not_depthwise(x: Any, weight: Any, *others: Any) -> str | None:
    """Any other is a matrix product at heart, and needs a library's kernels."""
    *_, transposed, _, groups = others
    is_depthwise = is_known(weight.shape[1] == 1) and is_known(groups > 1) and not transposed
    return None if is_depthwise and weight.ndim in (3, 4) else CONVOLUTION


@rule(aten.convolution.default, objection=is_not_depthwise)
def _convolution(out: Expected, x: Tensor, weight: Tensor, bias: Any, *others: Any) -> Tensor:
    stride, padding, dilation, *_, groups = others
    return call(f"conv{weight.ndim - 2}d", x, weight, bias, stride, padding, dilation, groups)
