"""A graph file at chosen sizes, for Polywell's command and for PyTorch."""

import argparse
import json
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch_workloads
from graph_file import BENCHMARKS, GraphFile, Sizes, parse_graphs, size_flags
from torch import Tensor
from torch_graph import Inputs, TorchGraph

# In norm, from eager's results in f32. One step of bf16 is 0.004 to 0.008.
LARGEST_DIFFERENCE = 0.005

Function = Callable[..., torch_workloads.Tensors]


@dataclass
class Workload:
    file: GraphFile
    build: Path
    sizes: Sizes

    @property
    def name(self) -> str:
        return self.file.name

    @cached_property
    def graph(self) -> TorchGraph:
        return TorchGraph(self.file.text, self.sizes)

    @property
    def updated(self) -> list[str]:
        return re.findall(r"^update (\w+)", self.file.text, re.M)

    @property
    def written_by_hand(self) -> Function | None:
        if self.file.path.parent != BENCHMARKS / "workloads":
            return None
        function = getattr(torch_workloads, self.file.path.stem, None)
        if function and (groups := re.search(r"^size G = (\d+)", self.file.text, re.M)):
            return partial(function, groups=self.sizes.get("G", int(groups[1])))
        return function

    def peer(self, device: str = "cpu") -> Function:
        """The graph as a PyTorch user would have it. It returns the outputs, then the updates."""
        return self.written_by_hand or self.graph.function(device)

    def polywell(self, verb: str, *flags: str) -> dict[str, Any]:
        command = [self.build / "bin/polywell", verb, self.file.path, *size_flags(self.sizes)]
        return json.loads(subprocess.check_output([*command, "--json", *flags]))

    def compare(self, results: Sequence[Tensor], inputs: Inputs) -> str:
        """Says that the results are those of the eager peer, or raises."""

        def widened(x: Tensor | float) -> Tensor | float:
            if not isinstance(x, Tensor):
                return x
            is_widened = x.is_floating_point() and self.written_by_hand
            return x.float().clone() if is_widened else x.clone()

        if self.graph.draws_random:
            return "draws its own mask"
        eager = self.peer()(**{name: widened(x) for name, x in inputs.items()})
        for number, (got, want) in enumerate(zip(results, eager, strict=True)):
            got, want = got.flatten().float(), want.flatten().float()
            difference = (got - want).norm() / want.norm()
            if not difference <= LARGEST_DIFFERENCE:
                raise ValueError(f"{self.name}: result {number} differs by {difference:.3g}")
        return "agrees"


def parse_options(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[Workload]]:
    """Adds the options that choose workloads, and reads the command line."""
    options, files = parse_graphs(parser)
    return options, [Workload(file, options.build, file.shrunk(options.shrink)) for file in files]
