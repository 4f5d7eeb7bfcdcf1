"""How to share, allocate and order the arrays of the library that a call's arguments come from."""

from __future__ import annotations

import functools
import sys
from typing import Any, Protocol

from polywell import _core

_DLPACK_CUDA = (2, 13)  # Device memory and managed memory.
_DLPACK_DEFAULT_STREAM = 1


@functools.cache
def device_named(name: str, arch: str = "") -> _core.Device:
    return _core.Device.named(name, arch)


def is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__")


class Library(Protocol):
    @property
    def device(self) -> str:
        """Where the arrays are: "cpu" or "cuda:N"."""

    def share(self, array: Any) -> Any:
        """Something from which DLPack reads the array, ready for use on the call's stream."""

    def run(self, call: _core.Call) -> list[Any]:
        """Queues the call, and returns its outputs as this library's arrays."""


class ArrayApiLibrary:
    """NumPy, CuPy, JAX, and anything else with `__dlpack__`."""

    def __init__(self, example: Any, device: str, stream: int | None) -> None:
        self.device = device
        self._namespace = _namespace_of(example)
        if stream is None and device != "cpu" and self._namespace.__name__ == "cupy":
            stream = self._namespace.cuda.get_current_stream().ptr
        self._stream = stream or 0

    def share(self, array: Any) -> Any:
        if self.device == "cpu":
            return array
        return array.__dlpack__(stream=self._stream or _DLPACK_DEFAULT_STREAM)

    def run(self, call: _core.Call) -> list[Any]:
        def allocate(dtype: _core.DType, sizes: list[int], strides: list[int]) -> object:
            return _core.empty(dtype, sizes, strides, device_named(self.device))

        # Nothing tells such a library that its memory is in use, so the call must finish first.
        outputs = call.run(allocate, lambda array: array, self._stream, None, wait=True)
        return [self._namespace.from_dlpack(output) for output in outputs]


def _namespace_of(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    home = sys.modules.get(type(array).__module__.partition(".")[0])
    return home if hasattr(home, "from_dlpack") else __import__("numpy")


def library_of(arguments: list[Any], device: str | None, stream: int | None) -> Library:
    """That of the first array. With no arrays, results are NumPy's."""
    arrays = [argument for argument in arguments if is_array(argument)]
    if not arrays:
        if device and device.startswith("cuda"):
            raise _core.Error("a fusion without array arguments cannot return CUDA arrays")
        return ArrayApiLibrary(None, "cpu", None)
    torch = sys.modules.get("torch")
    if torch and isinstance(arrays[0], torch.Tensor):
        from polywell.torch.tensors import TorchLibrary

        return TorchLibrary(arguments, arrays[0].device, stream)
    kind, index = arrays[0].__dlpack_device__()
    return ArrayApiLibrary(arrays[0], f"cuda:{index}" if kind in _DLPACK_CUDA else "cpu", stream)
