#!/usr/bin/env python3
"""Times Polywell, eager PyTorch and torch.compile on the CPU, with the same graphs and threads.

Prints a Markdown table of median milliseconds. The ratio is the faster peer's time over Polywell's.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy
import torch
import torch_workloads
from torch_workloads import WORKLOAD_FOLDER, Tensors, Workload

WARM_UPS = 3
# PyTorch rounds to bf16 between operators, so the two agree only to a few steps of that.
LARGEST_DIFFERENCE = 0.02


def keep_freed_memory() -> None:
    """Polywell is timed without allocation, so spare PyTorch the page faults of fresh memory."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, -1)


def median_ms(function: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(WARM_UPS + repeats):
        start = time.perf_counter()
        function()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[WARM_UPS:])


def polywell(options: argparse.Namespace, command: str, workload: Workload, *flags: str) -> dict:
    sizes = [f"--size={name}={size}" for name, size in workload.sizes.items()]
    finished = subprocess.run(
        [options.polywell, command, workload.path, "--device=cpu", "--json", *sizes, *flags],
        env={**os.environ, "OMP_NUM_THREADS": str(options.threads), "POLYWELL_CACHE": "off"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(finished.stdout)


def torch_function(workload: Workload) -> Callable[..., Tensors]:
    function = getattr(torch_workloads, workload.path.stem)
    return partial(function, groups=workload.sizes["G"]) if "G" in workload.sizes else function


def check(options: argparse.Namespace, workload: Workload) -> str:
    """Whether the PyTorch function computes what the graph file does."""
    inputs = workload.example_inputs()
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--output={folder}/out"]
        for name, value in inputs.items():
            if isinstance(value, torch.Tensor):
                path = f"{folder}/{name}.npy"
                numpy.save(path, value.float() if value.is_floating_point() else value)
                flags.append(f"--input={name}={path}")
        polywell(options, "run", workload, *flags)
        ours = [torch.tensor(numpy.load(f"{folder}/out/{name}.npy")) for name in workload.outputs]
    function = torch_function(workload)
    theirs = function(**inputs)
    if any(result.dtype == torch.bool for result in theirs):
        return "not compared: each draws its own mask"
    for name, got, want in zip(workload.outputs, ours, theirs, strict=True):
        difference = (got.flatten() - want.flatten()).norm() / got.norm()
        if not difference <= LARGEST_DIFFERENCE:
            raise SystemExit(f"{workload.path.stem}: {name} differs by {difference:.3g}")
    return "agrees"


def measure(options: argparse.Namespace, workload: Workload) -> tuple[float, float]:
    """Prints a row, and returns its ratio and Polywell's compile time."""
    ours = polywell(options, "bench", workload, f"--repeats={options.repeats}")["graphs"][0]
    inputs = workload.example_inputs()
    function = torch_function(workload)
    eager = median_ms(partial(function, **inputs), options.repeats)
    torch.compiler.reset()
    compiled = median_ms(partial(torch.compile(function), **inputs), options.repeats)
    ratio = min(eager, compiled) / ours["median_ms"]
    print(
        f"| {workload.path.stem} | {ours['median_ms']:.2f} | {eager:.2f} | {compiled:.2f} "
        f"| {ratio:.2f} | {ours['gb_per_s']:.1f} | {ours['copy_gb_per_s']:.1f} |",
        flush=True,
    )
    return ratio, ours["compile_ms"]


def parse_options() -> argparse.Namespace:
    names = sorted(path.stem for path in WORKLOAD_FOLDER.glob("*.pw"))
    command = Path(__file__).parent.parent / "build/bin/polywell"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=names, help="default: all")
    parser.add_argument("--polywell", default=command, help="default: the one in build/")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--shrink", type=int, default=1, help="divide each first size by this")
    parser.add_argument("--check", action="store_true", help="compare results; time nothing")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")
    if min(options.threads, options.repeats, options.shrink) < 1:
        parser.error("--threads, --repeats and --shrink must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    workloads = [Workload.read(name) for name in options.workloads]
    for workload in workloads:
        first = next(iter(workload.sizes))
        workload.sizes[first] = max(workload.sizes[first] // options.shrink, 1)
    torch.set_num_threads(options.threads)
    if options.check:
        for workload in workloads:
            print(f"{workload.path.stem}: {check(options, workload)}")
        return

    keep_freed_memory()
    print(f"PyTorch {torch.__version__}, {options.threads} threads\n")
    print("| Workload | Polywell | Eager | torch.compile | Ratio | GB/s | memcpy GB/s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios, compile_times = zip(
        *(measure(options, workload) for workload in workloads), strict=True
    )
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}.")
    print(f"Polywell's median cold compile: {statistics.median(compile_times):.0f} ms.")


if __name__ == "__main__":
    main()
