"""Lends PyTorch's tensors to a Fusion's call, and tells PyTorch what the call does with them."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch.utils.dlpack import to_dlpack

from polywell import _core
from polywell._arrays import device_named


def _in_memory(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself, or a copy if its memory does not hold its values."""
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return tensor.resolve_neg() if tensor.is_neg() else tensor


class LentTensors:
    def __init__(self, by_position: dict[int, torch.Tensor]) -> None:
        self._given = by_position
        self._lent = {position: _in_memory(tensor) for position, tensor in by_position.items()}

    def capsules(self) -> Iterator[tuple[int, object]]:
        return ((position, to_dlpack(tensor)) for position, tensor in self._lent.items())

    def prepare(self, updated: list[int], stream: int | None) -> None:
        """Call it just before the work is queued. `stream` is None on a CPU."""
        if torch.is_grad_enabled() and any(each.requires_grad for each in self._given.values()):
            raise _core.Error(
                "the results are arrays of the first array's library, which record no gradients; "
                "pass a PyTorch tensor first, or call the fusion under torch.no_grad()"
            )
        written = [position for position in updated if position in self._given]
        for position in written:
            if self._lent[position] is not self._given[position]:
                raise _core.Error(
                    f"argument {position} is updated, but the tensor is lazily negated or has no "
                    "memory; pass its clone()"
                )
        for position in written:
            torch.autograd.graph.increment_version(self._given[position])
        if stream is not None:
            self._hand_to(stream)

    def _hand_to(self, handle: int) -> None:
        device = next(iter(self._lent.values())).device
        producer = torch.cuda.current_stream(device)
        if handle == producer.cuda_stream:
            return
        # ExternalStream would take the handle 0 as a request for a new stream.
        consumer = torch.cuda.get_stream_from_external(handle, device)
        # A capture cannot wait for work outside it.
        gpu = device_named(str(device))
        if _core.is_capturing(gpu, producer.cuda_stream) or not _core.is_capturing(gpu, handle):
            consumer.wait_stream(producer)
        # Otherwise the allocator could reuse a tensor's memory as soon as the caller drops it.
        for tensor in self._lent.values():
            tensor.record_stream(consumer)
