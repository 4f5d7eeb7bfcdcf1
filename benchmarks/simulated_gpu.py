"""Runs PTX from any compiler on the simulator's H100, over PyTorch's CPU tensors."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

import torch

CUDA_VERSION = 12000
MAX_DYNAMIC_SHARED_BYTES = 8  # A CUfunction_attribute.

Argument = torch.Tensor | ctypes.c_int32 | ctypes.c_int64 | ctypes.c_float | c_void_p


@dataclass
class Kernel:
    name: str
    ptx: str
    registers: int
    threads: int
    shared_bytes: int


# These mirror include/polywell/simulator.h.


class KernelInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("registers", c_int), ("shared", c_int), ("local", c_int))


class Traffic(ctypes.Structure):
    _fields_ = (("sectors_requested", c_uint64), ("others", c_uint64 * 3))


class LaunchCounters(ctypes.Structure):
    _fields_ = (
        ("kernel", c_char_p),
        ("grid_block_cluster", c_uint * 9),
        ("shared_bytes", c_uint),
        ("blocks_per_sm", c_uint),
        ("checks", c_uint),
        ("read", Traffic),
        ("written", Traffic),
        ("bank_conflicts", c_uint64),
        ("warp_instructions", c_uint64),
        ("polling_barriers_atomics", c_uint64 * 5),
        ("bytes_in_flight_per_warp", c_uint64),
    )


class SimulatedGpu:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.polywell_sim_last_fault.restype = c_char_p
        context = c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object) -> None:
        if name.startswith("cu"):
            address = c_void_p()
            self.library.cuGetProcAddress_v2(
                name.encode(), byref(address), CUDA_VERSION, c_uint64(0), None
            )
            function = ctypes.CFUNCTYPE(c_int)(address.value)
        else:
            function = getattr(self.library, name)
        if function(*arguments) != 0:
            raise RuntimeError(f"{name}: {self.library.polywell_sim_last_fault().decode()}")

    def load(self, kernel: Kernel) -> c_void_p:
        image, name = ctypes.create_string_buffer(kernel.ptx.encode()), kernel.name.encode()
        module, function = c_void_p(), c_void_p()
        info = KernelInfo(name, kernel.registers, 0, 0)
        self.call("polywell_sim_attach_ptx", image, image, byref(info), c_size_t(1))
        self.call("cuModuleLoadData", byref(module), image)
        self.call("cuModuleGetFunction", byref(function), module, name)
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, kernel.shared_bytes)
        return function

    def run(
        self, kernel: Kernel, grid: Sequence[int], arguments: Sequence[Argument]
    ) -> LaunchCounters:
        storages = [x.untyped_storage() for x in arguments if isinstance(x, torch.Tensor)]
        ranges = {storage.data_ptr(): storage.nbytes() for storage in storages}
        values = [c_void_p(x.data_ptr()) if isinstance(x, torch.Tensor) else x for x in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (*grid, kernel.threads, 1, 1, kernel.shared_bytes)

        for start, size in ranges.items():
            self.call("cuMemHostRegister", c_void_p(start), c_size_t(size), 0)
        self.library.polywell_sim_reset_counters(1)
        self.call("cuLaunchKernel", self.load(kernel), *shape, None, pointers, None)
        self.call("cuCtxSynchronize")
        for start in ranges:
            self.call("cuMemHostUnregister", c_void_p(start))

        counters = LaunchCounters()
        size = c_size_t(ctypes.sizeof(counters))
        self.call("polywell_sim_launch_counters", c_size_t(0), byref(counters), size)
        return counters
