#!/usr/bin/env python3
"""Times Polywell, eager PyTorch and torch.compile on the same graphs, on a CPU or a GPU.

Prints a Markdown table of median milliseconds. The ratio is the faster peer's time over Polywell's.
"""

import argparse
import ctypes
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy
import torch
from workload import Workload, parse_options, positive

WARM_UPS = 3
# As in tools/timer.h.
EVICTION_BYTES = 256 << 20

HEADING = """\
| Workload | Polywell | Eager | torch.compile | Ratio | GB/s | Copy GB/s |
|---|--:|--:|--:|--:|--:|--:|"""


@dataclass
class Row:
    name: str
    floor_bytes: int
    compile_ms: float
    polywell_ms: float
    spread: float
    eager_ms: float
    compiled_ms: float
    gb_per_s: float
    copy_gb_per_s: float

    @property
    def ratio(self) -> float:
        return min(self.eager_ms, self.compiled_ms) / self.polywell_ms

    def __str__(self) -> str:
        times = " | ".join(
            f"{ms:.3g}" for ms in (self.polywell_ms, self.eager_ms, self.compiled_ms)
        )
        speeds = f"{self.gb_per_s:.1f} | {self.copy_gb_per_s:.1f}"
        return f"| {self.name} | {times} | {self.ratio:.2f} | {speeds} |"


def keep_freed_memory() -> None:
    """Polywell is timed without allocation, so spare PyTorch the page faults of fresh memory."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, -1)


def cpu_ms(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return 1e3 * (time.perf_counter() - start)


def gpu_ms(function: Callable[[], object]) -> float:
    """As `polywell bench` does it: a long read evicts the cache, and hides the host's time."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.empty(EVICTION_BYTES // 4, device="cuda").sum()
    start.record()
    function()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def measure(workload: Workload, device: str, repeats: int) -> Row:
    ours = workload.polywell("bench", f"--device={device}", f"--repeats={repeats}")["graphs"][0]
    inputs = workload.example_inputs(device)

    def median_ms(function: Callable[..., object]) -> float:
        timer = gpu_ms if device == "cuda" else cpu_ms
        times = [timer(partial(function, **inputs)) for _ in range(WARM_UPS + repeats)]
        return statistics.median(times[WARM_UPS:])

    torch.compiler.reset()
    return Row(
        workload.name,
        ours["floor_bytes"],
        ours["compile_ms"],
        ours["median_ms"],
        ours["spread"],
        median_ms(workload.torch_function),
        median_ms(torch.compile(workload.torch_function)),
        ours["gb_per_s"],
        ours["copy_gb_per_s"],
    )


def summarize(rows: Sequence[Row]) -> str:
    ratios = [row.ratio for row in rows]
    compile_ms = statistics.median(row.compile_ms for row in rows)
    return (
        f"Geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}. "
        f"Polywell's median cold compile: {compile_ms:.0f} ms."
    )


def check(workload: Workload, device: str) -> str:
    """Whether the PyTorch function computes what the graph file does."""
    inputs = workload.example_inputs()
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--device={device}", f"--output={folder}/out"]
        for name, value in inputs.items():
            if isinstance(value, torch.Tensor):
                path = f"{folder}/{name}.npy"
                numpy.save(path, value.float() if value.is_floating_point() else value)
                flags.append(f"--input={name}={path}")
        workload.polywell("run", *flags)
        ours = [torch.tensor(numpy.load(f"{folder}/out/{name}.npy")) for name in workload.outputs]
    return workload.compare(ours, inputs)


def prepare(threads: int) -> None:
    os.environ.update(OMP_NUM_THREADS=str(threads), POLYWELL_CACHE="off")
    torch.set_num_threads(threads)
    keep_freed_memory()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=positive, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=positive, default=10)
    parser.add_argument("--check", action="store_true", help="compare results; time nothing")
    options, workloads = parse_options(parser)
    prepare(options.threads)
    if options.check:
        for workload in workloads:
            print(f"{workload.name}: {check(workload, options.device)}")
        return

    where = (
        torch.cuda.get_device_name() if options.device == "cuda" else f"{options.threads} threads"
    )
    print(f"PyTorch {torch.__version__}, {where}\n\n{HEADING}")
    rows = []
    for workload in workloads:
        rows.append(measure(workload, options.device, options.repeats))
        print(rows[-1], flush=True)
    print(f"\n{summarize(rows)}")


if __name__ == "__main__":
    main()
