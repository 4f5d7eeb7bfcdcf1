#!/usr/bin/env python3
"""Counts what Polywell's and Inductor's H100 kernels do, on the simulator. Needs no GPU.

Prints a Markdown table in which each cell is Polywell's figure, then Inductor's. Inductor's results
are compared with eager PyTorch's, which tests the simulator on another compiler's code.
"""

import argparse
import math
import statistics
from dataclasses import dataclass
from pathlib import Path

import torch
from inductor_kernels import H100, SimulatedModule, generate_module, present_an_h100
from simulated_gpu import SimulatedGpu
from workload import Workload, parse_options


@dataclass
class Launch:
    blocks: int
    threads: int
    registers: int
    blocks_per_sm: int
    sectors: int
    bank_conflicts: int
    warp_instructions: int
    bytes_in_flight_per_warp: int

    @property
    def warps_per_sm(self) -> float:
        resident = min(self.blocks_per_sm, self.blocks / H100.multi_processor_count)
        return resident * self.threads / H100.warp_size


def figures(launches: list[Launch]) -> dict[str, float]:
    """Counts are summed. The rest describe the launch that asks for the most sectors."""
    main = max(launches, key=lambda launch: launch.sectors)
    return {
        "Launches": len(launches),
        "Sectors, M": sum(launch.sectors for launch in launches) / 1e6,
        "Bank conflicts": sum(launch.bank_conflicts for launch in launches),
        "Instructions, M": sum(launch.warp_instructions for launch in launches) / 1e6,
        "Registers": main.registers,
        "Warps per SM": round(main.warps_per_sm),
        "KB in flight per SM": round(main.warps_per_sm * main.bytes_in_flight_per_warp / 1024),
    }


def polywell_figures(workload: Workload) -> dict[str, float]:
    report = workload.polywell("bench", "--device=sim", "--arch=sm_90")["graphs"][0]
    launches = [
        Launch(
            math.prod(kernel["grid"]),
            math.prod(kernel["block"]),
            kernel["registers"],
            counted["blocks_per_sm"],
            counted["sectors_requested"],
            counted["bank_conflicts"],
            counted["warp_instructions"],
            counted["bytes_in_flight_per_warp"],
        )
        for kernel, counted in zip(report["kernels"], report["counters"]["launches"], strict=True)
    ]
    return figures(launches)


def inductor_figures(workload: Workload, gpu: SimulatedGpu, keep: Path | None) -> dict[str, float]:
    inputs = workload.graph.example_inputs("cpu")
    peer = workload.peer()
    tensors = {name: x for name, x in inputs.items() if isinstance(x, torch.Tensor)}

    def function(*values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return peer(**inputs | dict(zip(tensors, values, strict=True)))

    module = SimulatedModule(generate_module(function, list(tensors.values())), gpu)
    copies = {name: x.clone() if name in workload.updated else x for name, x in tensors.items()}
    results = module(list(copies.values()))
    outputs = results[: len(workload.graph.outputs)]
    workload.compare([*outputs, *(copies[name] for name in workload.updated)], inputs)
    for number, (kernel, _, _) in enumerate(module.launches if keep else []):
        (keep / f"{workload.file.path.stem}_{number}.ptx").write_text(kernel.ptx)
    launches = [
        Launch(
            math.prod(grid),
            kernel.threads,
            kernel.registers,
            counted.blocks_per_sm,
            counted.read.sectors_requested + counted.written.sectors_requested,
            counted.bank_conflicts,
            counted.warp_instructions,
            counted.bytes_in_flight_per_warp,
        )
        for kernel, grid, counted in module.launches
    ]
    return figures(launches) | {"Launches": len(launches) + module.aten_calls.count}


def cell(*pair: float) -> str:
    return " / ".join(f"{x:,}" if isinstance(x, int) else f"{x:.2f}" for x in pair)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep-ptx", type=Path, help="a folder for Inductor's PTX")
    options, workloads = parse_options(parser)
    if options.keep_ptx:
        options.keep_ptx.mkdir(parents=True, exist_ok=True)
    present_an_h100()
    gpu = SimulatedGpu(options.build / "lib/libpolywell_sim.so")

    pairs = []
    for workload in workloads:
        ours = polywell_figures(workload)
        theirs = inductor_figures(workload, gpu, options.keep_ptx)
        if not pairs:
            print(f"| Workload | {' | '.join(ours)} |\n|---|{'--:|' * len(ours)}")
        pairs.append((ours, theirs))
        cells = " | ".join(cell(ours[column], theirs[column]) for column in ours)
        print(f"| {workload.name} | {cells} |", flush=True)

    print()
    for column in ("Sectors, M", "Instructions, M"):
        ratios = [ours[column] / theirs[column] for ours, theirs in pairs]
        print(
            f"{column.split(',')[0]} over Inductor's: {statistics.geometric_mean(ratios):.2f} "
            f"in geometric mean, and at most {max(ratios):.2f}."
        )


if __name__ == "__main__":
    main()
