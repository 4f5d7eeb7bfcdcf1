"""Runs calls on PyTorch's tensors, with its allocator and stream."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from polywell import _core
from polywell._core import DType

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
_TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}


def run(
    call: _core.Call, device: torch.device, key: torch.Tensor | None = None
) -> list[torch.Tensor]:
    def allocate(dtype: DType, sizes: list[int], strides: list[int]) -> torch.Tensor:
        return torch.empty_strided(sizes, strides, dtype=_TORCH_DTYPES[dtype], device=device)

    stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0
    return call.run(allocate, to_dlpack, stream, key, wait=False)


class TorchLibrary:
    """For a Fusion that is called with tensors."""

    def __init__(self, arguments: list[Any], device: torch.device, stream: int | None) -> None:
        self.device = str(device)
        self._device = device
        self._arguments = arguments
        # ExternalStream would take the handle 0 as a request for a new stream.
        self._stream = (
            None if stream is None else torch.cuda.get_stream_from_external(stream, device)
        )

    def share(self, array: Any) -> Any:
        if not isinstance(array, torch.Tensor):
            return array
        if array.requires_grad and torch.is_grad_enabled():
            raise _core.Error(
                "a Fusion records no gradients; call it under torch.no_grad(), or use "
                "torch.compile(backend='polywell')"
            )
        if array.is_neg():
            raise _core.Error("a tensor has its negative bit set; pass its resolve_neg()")
        return to_dlpack(array)

    def run(self, call: _core.Call) -> list[Any]:
        for position in call.updated():
            if isinstance(self._arguments[position], torch.Tensor):
                torch.autograd.graph.increment_version(self._arguments[position])
        if self._stream is None:
            return run(call, self._device)
        with torch.cuda.stream(self._stream):
            return run(call, self._device)
