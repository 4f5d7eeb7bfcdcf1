"""What a user of PyTorch would write, where a graph file's own words would be unfair to it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.associative_scan import associative_scan

Step = tuple[Tensor, Tensor]


def _assign_slice(
    x: Tensor, src: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> None:
    x[(*[slice(None)] * (dim % x.ndim), slice(start, end, step))] = src


def _assign_selection(x: Tensor, src: Tensor, dim: int, index: Any) -> None:
    x[(*[slice(None)] * (dim % x.ndim), index)] = src


# For `update x = op(x, ...)`, which would otherwise copy all of x twice.
IN_PLACE = {
    "slice_scatter": _assign_slice,
    "select_scatter": _assign_selection,
    "index_put": Tensor.index_put_,
    "index_copy": Tensor.index_copy_,
    "index_add": Tensor.index_add_,
    "index_fill": Tensor.index_fill_,
    "scatter": Tensor.scatter_,
    "scatter_add": Tensor.scatter_add_,
    "scatter_reduce": Tensor.scatter_reduce_,
}


def _one_after_another(first: Step, second: Step) -> Step:
    return first[0] * second[0], first[1] * second[0] + second[1]


def linear_scan(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """A loop is fastest in eager on a CPU. Dynamo would unroll it, and a GPU launch each step."""
    a, b = torch.broadcast_tensors(a, b)
    if a.is_cuda or torch.compiler.is_compiling():
        mode = "pointwise" if a.is_cuda else "generic"  # Only Triton has a kernel for the former.
        return associative_scan(_one_after_another, (a, b), dim, combine_mode=mode)[1]
    states = torch.empty(a.shape, dtype=torch.result_type(a, b), device=a.device)
    state = states.new_zeros(())
    for factor, term, place in zip(a.unbind(dim), b.unbind(dim), states.unbind(dim), strict=True):
        state = torch.addcmul(term, factor, state, out=place)
    return states


def grad(output: Any, inputs: Any, grad_output: Any = None) -> tuple[Tensor, ...]:
    """Of first order only: keeping a graph for more would cost PyTorch its fused attention."""
    return torch.autograd.grad(output, inputs, grad_output, retain_graph=True)


def with_gradients(function: Callable[..., Any]) -> Callable[..., tuple[Tensor, ...]]:
    def tracked(value: Any) -> Any:
        is_float = isinstance(value, Tensor) and value.is_floating_point()
        return value.detach().requires_grad_() if is_float else value

    def graph(**inputs: Any) -> tuple[Tensor, ...]:
        with torch.enable_grad():
            results = function(**{name: tracked(value) for name, value in inputs.items()})
        return tuple(result.detach() for result in results)

    return graph
