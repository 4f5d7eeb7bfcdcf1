"""Runs calls on PyTorch's tensors, with its allocator and stream."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.utils._pytree import register_pytree_node
from torch.utils.dlpack import to_dlpack

from polywell import _core
from polywell._core import DType
from polywell._results import Extremes, ValuesAndIndices

DTYPES = {
    torch.bool: DType.boolean,
    torch.uint8: DType.u8,
    torch.int8: DType.i8,
    torch.int16: DType.i16,
    torch.int32: DType.i32,
    torch.int64: DType.i64,
    torch.float8_e4m3fn: DType.f8e4m3,
    torch.float8_e5m2: DType.f8e5m2,
    torch.float16: DType.f16,
    torch.bfloat16: DType.bf16,
    torch.float32: DType.f32,
    torch.float64: DType.f64,
}
guards: Any = torch._C._dynamo.guards  # It has what Inductor's own code calls.
_TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}

# PyTorch looks for tensors inside a list, but not inside a subclass of it.
for _pair in (ValuesAndIndices, Extremes):
    register_pytree_node(
        _pair, lambda pair: (list(pair), type(pair)), lambda items, kind: kind(items)
    )


def materialized(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor with its values in memory: not negated, conjugated or all zero by a flag."""
    is_lazy = tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor()
    return tensor.clone() if is_lazy else tensor


# It overlooks lazy negation, which a compiled graph knows of from its trace.
EXCHANGE = _core.Exchange(
    lambda tensor: to_dlpack(materialized(tensor)),
    getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
)


@functools.cache
def pool_on(device: torch.device) -> _core.TensorPool:
    def allocate(sizes: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(sizes, strides, dtype=dtype, device=device)

    dtypes = [_TORCH_DTYPES[each] for each in sorted(DType, key=lambda each: each.value)]
    # These allocators skip the dispatcher, but know only the current GPU.
    if device.type == "cpu":
        return _core.TensorPool(EXCHANGE, guards._empty_strided_cpu, dtypes, None)
    allocator = guards._empty_strided_cuda if torch.cuda.device_count() == 1 else allocate
    stream = functools.partial(torch._C._cuda_getCurrentRawStream, device.index)
    return _core.TensorPool(EXCHANGE, allocator, dtypes, stream)


def run(
    call: _core.Call, device: torch.device, key: torch.Tensor | None = None
) -> list[torch.Tensor]:
    def allocate(dtype: DType, sizes: list[int], strides: list[int]) -> torch.Tensor:
        return torch.empty_strided(sizes, strides, dtype=_TORCH_DTYPES[dtype], device=device)

    stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0
    return call.run(allocate, to_dlpack, stream, key, wait=False)


class TorchLibrary:
    """For a Fusion whose first array is a tensor."""

    def __init__(self, device: torch.device) -> None:
        self.device = str(device)
        self._device = device

    def current_stream(self) -> int:
        return torch.cuda.current_stream(self._device).cuda_stream

    def run(self, call: _core.Call, stream: int | None, key: Any) -> list[Any]:
        if stream is None or stream == self.current_stream():
            return run(call, self._device, key)
        # The allocator then hands out memory that is free in this stream's order.
        with torch.cuda.stream(torch.cuda.get_stream_from_external(stream, self._device)):
            return run(call, self._device, key)
