"""Runs a saved plan on PyTorch's tensors, through the library that plan_call.cpp builds."""

import ctypes
import json
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_double, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_graph import DTYPES, Inputs


@cache
def library_of(build: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(build / "lib/libplan_call.so"))
    for name in ("open", "describe", "bind", "run", "wait", "close"):
        getattr(library, f"plan_call_{name}").restype = c_char_p
    return library


def require(error: bytes | None) -> None:
    if error is not None:
        raise RuntimeError(error.decode(errors="replace"))


def torch_device(device: str) -> str:
    """The simulator works on the host's memory."""
    return "cpu" if device == "sim" else device


class PlanCall:
    """A plan with its inputs, and with outputs and a workspace that are allocated once."""

    def __init__(self, library: ctypes.CDLL, handle: c_void_p, inputs: Inputs, device: str) -> None:
        self._library, self._handle = library, handle
        needs = self.describe()
        outputs = {
            each["name"]: torch.empty_strided(
                each["sizes"], each["strides"], dtype=DTYPES[each["dtype"]], device=device
            )
            for each in needs["outputs"]
        }
        workspace = torch.empty(needs["workspace_bytes"], dtype=torch.uint8, device=device)
        self._written = [*outputs.values(), workspace]
        self.results: list[Tensor] = [*outputs.values()]
        self.results += [inputs[name] for name, *_ in needs["tolerances"][len(outputs) :]]

        self._held = [
            x if isinstance(x, Tensor) else c_double(x) if isinstance(x, float) else c_int64(x)
            for x in (*inputs.values(), *self._written)
        ]
        addresses = [
            x.data_ptr() if isinstance(x, Tensor) else ctypes.addressof(x) for x in self._held
        ]
        stream = torch.cuda.current_stream().cuda_stream if device == "cuda" else 0
        array = (c_void_p * len(addresses))(*addresses)
        require(library.plan_call_bind(handle, array, c_void_p(stream)))

    def describe(self) -> dict[str, Any]:
        """The fields of `polywell explain --json`, and `outputs` and `tolerances`."""
        text = c_char_p()
        require(self._library.plan_call_describe(self._handle, byref(text)))
        return json.loads(text.value or b"")

    def poison(self) -> None:
        """Makes every float that a call does not write a NaN."""
        for tensor in self._written:
            tensor.untyped_storage().fill_(0xFF)

    def run(self) -> None:
        require(self._library.plan_call_run(self._handle))

    def wait(self) -> None:
        require(self._library.plan_call_wait(self._handle))


@contextmanager
def open_plan(build: Path, plan: Path, inputs: Inputs, device: str) -> Iterator[PlanCall]:
    """`inputs` are row-major, in the plan's order and of the sizes that it was compiled for."""
    library, handle = library_of(build), c_void_p()
    require(library.plan_call_open(bytes(plan), device.encode(), byref(handle)))
    try:
        yield PlanCall(library, handle, inputs, torch_device(device))
    finally:
        require(library.plan_call_close(handle))
