"""Has Inductor compile a function for an H100 where there is none, and runs it on the simulator.

This leans on the insides of PyTorch 2.10 (a CUDA build) and Triton 3.6.
"""

import ctypes
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest import mock

import torch
import triton
from simulated_gpu import Kernel, LaunchCounters, SimulatedGpu
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget

H100 = SimpleNamespace(
    name="H100",
    gcnArchName="H100",
    major=9,
    minor=0,
    warp_size=32,
    multi_processor_count=132,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=64 * 1024,
    shared_memory_per_block=48 * 1024,
    shared_memory_per_block_optin=227 * 1024,
    shared_memory_per_multiprocessor=228 * 1024,
    L2_cache_size=50 * 2**20,
    total_memory=80 * 2**30,
)
CUDA_ANSWERS = {
    "is_available": True,
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "device_count": 1,
    "current_device": 0,
    "get_device_properties": H100,
    "get_device_capability": (9, 0),
    "get_device_name": H100.name,
    "get_rng_state": torch.get_rng_state(),
    "set_rng_state": None,
    "set_device": None,
    "synchronize": None,
    "_lazy_init": None,
    "_exchange_device": 0,
    "_maybe_exchange_device": 0,
}
SCALAR_TYPES = {"i32": ctypes.c_int32, "i64": ctypes.c_int64, "fp32": ctypes.c_float}


def always(answer: object) -> Callable[..., object]:
    return lambda *_, **__: answer


def present_an_h100() -> None:
    """For the rest of the process. Nothing may have imported Inductor before."""
    for name, answer in CUDA_ANSWERS.items():
        setattr(torch.cuda, name, always(answer))
    fake_tensor.init_gpu_context = always(None)
    fake_tensor.FakeTensorMode.avoid_device_init = True
    target = GPUTarget("cuda", 90, H100.warp_size)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_target=always(target), get_current_device=always(0))
    )

    from torch._inductor import config
    from torch._inductor.runtime import triton_helpers, triton_heuristics

    triton_helpers.set_driver_to_gpu = always(None)
    triton_heuristics.CachingAutotuner.save_gpu_kernel = always(None)
    config.force_disable_caches = True
    config.compile_threads = 1
    config.use_static_cuda_launcher = False
    # It would evaluate constants on the device.
    config.joint_graph_constant_folding = False


class Generated(BaseException):
    """Leaves the compiler with the Python module that it was about to load."""


def generate_module(function: Callable[..., object], inputs: Sequence[Tensor]) -> str:
    from torch._inductor.compile_fx import compile_fx
    from torch._inductor.graph import GraphLowering
    from torch.fx.experimental.proxy_tensor import make_fx

    def leave(source: str) -> NoReturn:
        raise Generated(source)

    with fake_tensor.FakeTensorMode(shape_env=torch.fx.experimental.symbolic_shapes.ShapeEnv()):
        fakes = [torch.empty(x.shape, dtype=x.dtype, device="cuda:0") for x in inputs]
    graph = make_fx(function, tracing_mode="fake", pre_dispatch=True)(*fakes)
    try:
        with mock.patch.object(GraphLowering, "save_output_code", leave):
            compile_fx(graph, fakes)
    except Generated as generated:
        return generated.args[0]
    raise RuntimeError("Inductor generated no module")


def count_registers(cubin: bytes) -> int:
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        return int(re.findall(r"REG:(\d+)", subprocess.check_output(command, text=True))[0])


class AtenCalls(TorchDispatchMode):
    """Counts what Inductor leaves to PyTorch's own kernels. Here those run on the CPU."""

    count = 0

    def __torch_dispatch__(self, op: Any, _: object, args: Any = (), kwargs: Any = None) -> object:
        self.count += not op.is_view and "empty" not in op.name() and "inductor" not in op.name()
        return op(*args, **kwargs or {})


class SimulatedModule:
    """Inductor's module, with CPU tensors for its buffers and the simulator for its kernels."""

    def __init__(self, source: str, gpu: SimulatedGpu) -> None:
        from torch._inductor.async_compile import AsyncCompile

        self.gpu = gpu
        self.aten_calls = AtenCalls()
        self.launches: list[tuple[Kernel, Sequence[int], LaunchCounters]] = []
        self.scope: dict[str, Any] = {"__name__": "generated"}
        with mock.patch.multiple(AsyncCompile, triton=self.define_kernel, wait=always(None)):
            exec(source, self.scope)
        self.scope["empty_strided_cuda"] = self.scope["empty_strided_cpu"]
        self.scope["get_raw_stream"] = always(0)

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        with self.aten_calls:
            return self.scope["call"](list(inputs))

    def define_kernel(self, name: str, source: str, **_: object) -> SimpleNamespace:
        from torch._inductor.codecache import PyCodeCache

        return SimpleNamespace(run=partial(self.launch, getattr(PyCodeCache.load(source), name)))

    def launch(self, autotuner: Any, *arguments: Tensor | float, stream: int) -> None:
        """Takes the first of the configurations that the autotuner would time."""
        config = autotuner.configs[0]
        binary = autotuner._precompile_config(config).kernel
        kernel = Kernel(
            binary.metadata.name,
            binary.asm["ptx"],
            count_registers(binary.asm["cubin"]),
            config.num_warps * H100.warp_size,
            binary.metadata.shared,
        )
        grid = autotuner._interpret_args_grid(arguments, config)[1]
        passed = [
            value if isinstance(value, Tensor) else SCALAR_TYPES[kind](value)
            for value, kind in zip(arguments, binary.src.signature.values(), strict=False)
            if kind != "constexpr"
        ]
        # Triton appends two pointers to scratch memory, which these kernels do not use.
        counters = self.gpu.run(kernel, grid, [*passed, ctypes.c_void_p(), ctypes.c_void_p()])
        self.launches.append((kernel, grid, counters))
