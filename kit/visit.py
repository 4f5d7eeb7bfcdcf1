"""What the stages of one run share."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from graph_file import GraphFile, Sizes, size_flags

from kit import ROOT
from kit.plans import Plan
from kit.processes import Job
from kit.report import Report
from kit.torch_process import TorchProcess

VARIANTS = 5  # kScheduleVariants


def in_front(variable: str, folder: Path) -> dict[str, str]:
    return {variable: os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))}


class Visit:
    """In a rehearsal the simulator is libcuda.so.1, so the device "cuda" exists there too."""

    def __init__(
        self, options: argparse.Namespace, graphs: list[GraphFile], report: Report, scratch: Path
    ) -> None:
        self.options, self.graphs, self.report, self.scratch = options, graphs, report, scratch
        self.build: Path = options.build
        self.is_rehearsal: bool = options.rehearse
        self.variants = sorted({int(variant) for variant in options.variants})
        self.timed_device = "cpu" if self.is_rehearsal else "cuda"
        # What the checks leave for the timings.
        self.plans: list[Plan] = []
        self.has_torch = False

        # No plan may come from an earlier run, and the archive's package is the one to test.
        self.environment = {"POLYWELL_CACHE_DIR": str(scratch / "cache"), "PYTHONUNBUFFERED": "1"}
        self.environment |= in_front("PYTHONPATH", ROOT / "site-packages")
        command = [sys.executable, ROOT / "benchmarks/serve_kit.py", self.build, self.timed_device]
        self.torch = TorchProcess(Job("PyTorch", command, dict(self.environment)))
        if self.is_rehearsal:
            # A link would load as the very driver of the device "sim", and share its state.
            (scratch / "driver").mkdir()
            shutil.copy(self.build / "lib/libpolywell_sim.so", scratch / "driver/libcuda.so.1")
            self.environment |= in_front("LD_LIBRARY_PATH", scratch / "driver")

    def sizes_of(self, graph: GraphFile) -> Sizes:
        if self.is_rehearsal and self.options.shrink == 1:
            return graph.check_sizes[len(graph.check_sizes) // 2]
        return graph.shrunk(self.options.shrink)

    def job(self, name: str, *command: str | Path, **environment: str) -> Job:
        return Job(name, command, self.environment | environment)

    def polywell(self, name: str, *words: str | Path, sizes: Sizes | None = None) -> Job:
        command = [self.build / "bin/polywell", *words, *size_flags(sizes or {})]
        return self.job(name, *command, POLYWELL_CACHE="off")

    def under_tool(self, tool: list[str], job: Job) -> Job:
        """NVIDIA's tools write numbers in the locale's way."""
        return Job(job.name, [*tool, *job.command], job.environment | {"LC_ALL": "C"})

    def find_tool(self, name: str) -> str | None:
        """One of the CUDA toolkit's programs. A rehearsal has stand-ins."""
        if self.is_rehearsal:
            return str(ROOT / "kit/stand_ins" / name)
        toolkits = [os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
        folders = [os.environ.get("PATH", ""), *(f"{root}/bin" for root in toolkits if root)]
        folders += map(str, sorted(Path("/opt/nvidia/nsight-compute").glob("*"), reverse=True))
        return shutil.which(name, path=os.pathsep.join(folders))
