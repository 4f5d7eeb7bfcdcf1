"""An array library over the Driver API, for a process whose libcuda.so.1 is the simulator.

Its work is queued on real streams, which the simulator runs as late as it may, and its memory is
valid only in its stream's order. So a missing wait gives a fault every time.
"""

import contextlib
import ctypes
import functools
from ctypes import byref, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from unittest import mock

import numpy as np

CUDA_DEVICE = 2
TYPE_CODES = {"i": 0, "u": 1, "f": 2}
VERSIONED = b"dltensor_versioned"


@functools.cache
def library():
    return ctypes.CDLL("libcuda.so.1")


def cu(name, *arguments):
    function = c_void_p()
    library().cuGetProcAddress_v2(f"cu{name}".encode(), byref(function), 12000, c_uint64(0), None)
    words = [c_uint64(each) if isinstance(each, int) else each for each in arguments]
    if ctypes.CFUNCTYPE(ctypes.c_int)(function.value)(*words) != 0:
        library().polywell_sim_last_fault.restype = ctypes.c_char_p
        raise RuntimeError(f"cu{name}: {library().polywell_sim_last_fault().decode()}")


def made_by(name, *arguments):
    result = c_uint64()
    cu(name, byref(result), *arguments)
    return result.value


def add_gpu():
    """Makes a new GPU current, which has none of an earlier test's faults or errors."""
    ordinal = c_int32()
    cu("Init", 0)
    library().polywell_sim_add_device(90, 0, c_uint64(0), byref(ordinal))
    cu("CtxSetCurrent", made_by("DevicePrimaryCtxRetain", ordinal.value))
    Stream.current = Stream()


class Stream:
    current = None

    def __init__(self, handle=None):
        self.cuda_stream = made_by("StreamCreate", 1) if handle is None else handle

    def wait_stream(self, other):
        event = made_by("EventCreate", 0)
        cu("EventRecord", event, other.cuda_stream)
        cu("StreamWaitEvent", self.cuda_stream, event, 0)

    def synchronize(self):
        cu("StreamSynchronize", self.cuda_stream)

    def made_current(self):
        return mock.patch.object(Stream, "current", self)

    @contextlib.contextmanager
    def capture(self):
        """Gives a function that replays the captured work on the current stream."""
        graph = c_uint64()
        cu("StreamBeginCapture", self.cuda_stream, 0)
        yield lambda: cu("GraphLaunch", executable, Stream.current.cuda_stream)
        cu("StreamEndCapture", self.cuda_stream, byref(graph))
        executable = made_by("GraphInstantiateWithFlags", graph.value, 0)


class ManagedTensor(ctypes.Structure):
    """DLPack 1's, with its members flattened."""

    _fields_ = (
        *[("major", c_uint32), ("minor", c_uint32), ("context", c_void_p), ("deleter", c_void_p)],
        *[("flags", c_uint64), ("data", c_void_p), ("device_type", c_int32), ("gpu", c_int32)],
        *[("ndim", c_int32), ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", ctypes.POINTER(c_int64)), ("strides", c_void_p), ("offset", c_uint64)],
    )


def python_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_function("PyCapsule_New", ctypes.py_object, *[c_void_p] * 3)
capsule_pointer = python_function("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_void_p)


class Array:
    """Dense. It belongs to the stream that was current when it was made."""

    def __init__(self, shape, dtype, address=None):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.bytes = int(np.prod(shape)) * self.dtype.itemsize
        self.stream = Stream.current
        self.address = address or made_by("MemAllocAsync", self.bytes, self.stream.cuda_stream)
        self.gpu = made_by("CtxGetDevice")
        self.is_read_only = False
        self.owned = []

    def write(self, values):
        values = np.array(values, self.dtype)
        cu("MemcpyHtoDAsync", self.address, values.ctypes.data, self.bytes, self.stream.cuda_stream)
        return self

    def tolist(self):
        values = np.empty(self.shape, self.dtype)
        cu("MemcpyDtoHAsync", values.ctypes.data, self.address, self.bytes, self.stream.cuda_stream)
        return values.tolist()

    def free(self):
        cu("MemFreeAsync", self.address, self.stream.cuda_stream)
        self.stream.synchronize()

    def __dlpack_device__(self):
        return CUDA_DEVICE, self.gpu

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream not in (None, -1):
            Stream(stream).wait_stream(self.stream)
        managed = ManagedTensor(major=1, flags=self.is_read_only, data=self.address, lanes=1)
        managed.device_type, managed.gpu = self.__dlpack_device__()
        managed.code, managed.bits = TYPE_CODES[self.dtype.kind], 8 * self.dtype.itemsize
        managed.ndim, managed.shape = len(self.shape), (c_int64 * len(self.shape))(*self.shape)
        self.owned.append(managed)
        if max_version is not None:
            return new_capsule(ctypes.addressof(managed), VERSIONED, None)
        # The older form is the tensor, and then a context and a deleter.
        older = ctypes.create_string_buffer(bytes(managed)[ManagedTensor.data.offset :] + bytes(16))
        self.owned.append(older)
        return new_capsule(older, b"dltensor", None)


def array(values, dtype=np.float32):
    return Array(np.shape(values), dtype).write(values)


def from_dlpack(source):
    capsule = source.__dlpack__(max_version=(1, 0))
    managed = ManagedTensor.from_address(capsule_pointer(capsule, VERSIONED))
    kind = {code: kind for kind, code in TYPE_CODES.items()}[managed.code]
    result = Array(managed.shape[: managed.ndim], f"{kind}{managed.bits // 8}", managed.data)
    result.owned.append(capsule)
    return result


@contextlib.contextmanager
def standing_in_for_pytorch():
    """Gives a function that makes tensors. PyTorch's own CUDA needs NVIDIA's driver."""
    import torch

    import polywell.torch.lending
    import polywell.torch.tensors

    class Tensor(torch.Tensor):
        """As with the caching allocator, its memory is free at once in its own stream's order."""

        __torch_function__ = torch._C._disabled_torch_function_impl
        device = property(lambda self: torch.device("cuda", self.array.gpu))

        def record_stream(self, stream):
            self.users.append(stream)

        def tolist(self):
            return self.array.tolist()

        def free(self):
            for stream in self.users:
                self.array.stream.wait_stream(stream)
            self.array.free()

    def tensor_of(contents):
        tensor = Tensor()
        tensor.array, tensor.users = contents, []
        return tensor

    def empty_strided(sizes, strides, *, dtype, device):
        return tensor_of(Array(sizes, str(dtype).removeprefix("torch.")))

    def to_dlpack(tensor):
        return tensor.array.__dlpack__(stream=-1)

    with (
        mock.patch.object(torch, "empty_strided", empty_strided),
        mock.patch.object(polywell.torch.lending, "to_dlpack", to_dlpack),
        mock.patch.object(polywell.torch.tensors, "to_dlpack", to_dlpack),
        mock.patch.multiple(
            torch.cuda,
            current_stream=lambda device: Stream.current,
            get_stream_from_external=lambda handle, device: Stream(handle),
            stream=Stream.made_current,
        ),
    ):
        yield lambda *arguments: tensor_of(array(*arguments))
