"""The gradients of a depthwise convolution. Spatial axes are counted from the end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from polywell import ops
from polywell._tensor import Tensor, call
from polywell.torch import dtypes
from polywell.torch.lowering.padding_gradients import pad_axis
from polywell.torch.lowering.windows import is_not_depthwise
from polywell.torch.rules import Expected, aten, rule


@dataclass(frozen=True)
class _Window:
    """Along one axis."""

    axis: int
    taps: Any
    step: Any
    pad: Any
    gap: Any

    @property
    def span(self) -> Any:
        return (self.taps - 1) * self.gap + 1


def _spread(x: Tensor, axis: int, step: Any) -> Tensor:
    """With zeros after each element, to `step` times the length."""
    return ops.flatten(pad_axis(ops.unsqueeze(x, axis), axis, 0, step - 1), axis - 1, axis)


def _by_input_channel(gradient: Tensor, x: Tensor) -> Tensor:
    return ops.unflatten(gradient, 1, [x.shape[1], gradient.shape[1] // x.shape[1]])


def _input_gradient(gradient: Tensor, x: Tensor, weight: Tensor, windows: list[_Window]) -> Tensor:
    """Itself a depthwise convolution, with the weight mirrored."""
    for each in windows:
        gradient = _spread(gradient, each.axis, each.step)
        after = x.shape[each.axis] + each.pad - gradient.shape[each.axis]
        gradient = pad_axis(gradient, each.axis, each.span - 1 - each.pad, after)
    mirrored = ops.flip(weight, [each.axis for each in windows])
    gaps = [each.gap for each in windows]
    shares = call(f"conv{len(windows)}d", gradient, mirrored, None, 1, 0, gaps, weight.shape[0])
    return ops.sum(_by_input_channel(shares, x), 2)


def _weight_gradient(gradient: Tensor, x: Tensor, weight: Tensor, windows: list[_Window]) -> Tensor:
    """Each image is summed by itself first. One sum over all is many times slower on a CPU."""
    rank, gradient = x.ndim, _by_input_channel(gradient, x)
    for each in windows:
        x = pad_axis(x, each.axis, each.pad, each.pad)
    for each in windows:
        x = ops.unfold_copy(x, rank + each.axis, each.span, each.step)
        x, gradient = ops.slice(x, -1, 0, None, each.gap), ops.unsqueeze(gradient, 3)
    taps_first = ops.permute(x, [0, 1, *range(rank, x.ndim), *range(2, rank)])
    sums = ops.sum(gradient * ops.unsqueeze(taps_first, 2), [each.axis for each in windows])
    return ops.reshape(ops.sum(sums, 0), weight.shape)


def _is_not_of_depthwise(gradient: Any, x: Any, weight: Any, *others: Any) -> str | None:
    return is_not_depthwise(x, weight, *others[:-1])


@rule(aten.convolution_backward.default, objection=_is_not_of_depthwise)
def _convolution_backward(
    _: Expected, gradient: Tensor, x: Tensor, weight: Tensor, *others: Any
) -> list[Tensor | None]:
    _bias_sizes, stride, padding, dilation, *_rest, needed = others
    gradient, x, weight = map(dtypes.widen, (gradient, x, weight))
    windows = [
        _Window(axis, weight.shape[axis], *(v[axis % len(v)] for v in (stride, padding, dilation)))
        for axis in range(2 - x.ndim, 0)
    ]
    return [
        _input_gradient(gradient, x, weight, windows) if needed[0] else None,
        _weight_gradient(gradient, x, weight, windows) if needed[1] else None,
        ops.sum(gradient, [0, *range(2, x.ndim)]) if needed[2] else None,
    ]
