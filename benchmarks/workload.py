"""A graph of workloads/, for Polywell's command and for PyTorch."""

import argparse
import json
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch_workloads
from torch import Tensor

FOLDER = Path(__file__).parent / "workloads"
DTYPES = {"bool": torch.bool, "i64": torch.int64, "bf16": torch.bfloat16, "f32": torch.float32}
# In norm, from eager's results in f32. One step of bf16 is 0.004 to 0.008.
LARGEST_DIFFERENCE = 0.005


@dataclass
class Workload:
    name: str
    build: Path
    sizes: dict[str, int]

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.pw"

    @property
    def outputs(self) -> list[str]:
        lists = re.findall(r"^(?:output|update) ([\w, ]*\w)", self.path.read_text(), re.M)
        return [name for names in lists for name in names.split(", ")]

    @property
    def torch_function(self) -> Callable[..., torch_workloads.Tensors]:
        function = getattr(torch_workloads, self.name)
        return partial(function, groups=self.sizes["G"]) if "G" in self.sizes else function

    def example_inputs(self, device: str = "cpu") -> dict[str, Tensor | float]:
        """Drawn as the file says, or else as `polywell` draws them."""
        scope = {**self.sizes, "rand": torch.rand, "randint": torch.randint}
        pattern = r"^input (\w+): (\w+)(\[.*?\])?(?: = (.*))?$"
        inputs: dict[str, Tensor | float] = {}
        for name, dtype, shape, example in re.findall(pattern, self.path.read_text(), re.M):
            with torch.device(device):
                value = eval(example, scope) if example else torch.randn(eval(shape, scope))
            if dtype == "bool":
                value = value > 0
            inputs[name] = value.to(DTYPES[dtype]) if shape else value
        return inputs

    def shrunk(self, factor: int) -> "Workload":
        name, size = next(iter(self.sizes.items()))
        return replace(self, sizes=self.sizes | {name: max(size // factor, 1)})

    def command(self, verb: str, *flags: str) -> list[str | Path]:
        sizes = [f"--size={name}={size}" for name, size in self.sizes.items()]
        return [self.build / "bin/polywell", verb, self.path, *sizes, *flags]

    def polywell(self, verb: str, *flags: str) -> dict[str, Any]:
        return json.loads(subprocess.check_output(self.command(verb, "--json", *flags)))

    def compare(self, results: Sequence[Tensor], inputs: dict[str, Tensor | float]) -> str:
        """Says that the results are eager PyTorch's, or raises."""

        def widened(x: Tensor | float) -> Tensor | float:
            return x.float() if isinstance(x, Tensor) and x.is_floating_point() else x

        eager = self.torch_function(**{name: widened(x) for name, x in inputs.items()})
        if any(result.dtype == torch.bool for result in eager):
            return "draws its own mask"
        for name, got, want in zip(self.outputs, results, eager, strict=True):
            got, want = got.flatten().float(), want.flatten().float()
            difference = (got - want).norm() / want.norm()
            if not difference <= LARGEST_DIFFERENCE:
                raise ValueError(f"{self.name}: {name} differs from eager's by {difference:.3g}")
        return "agrees"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[Workload]]:
    """Adds the options that choose workloads."""
    names = sorted(path.stem for path in FOLDER.glob("*.pw"))
    parser.add_argument("workloads", nargs="*", default=names, help="default: all")
    parser.add_argument("--build", type=Path, default=FOLDER.parents[1] / "build")
    parser.add_argument("--shrink", type=positive, default=1, help="divides each first size")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")
    if not (options.build / "bin/polywell").exists():
        parser.error(f"{options.build} holds no build of Polywell; run `make`, or give --build")

    workloads = []
    for name in options.workloads:
        declared = re.findall(r"^size (\w+) = (\d+)", (FOLDER / f"{name}.pw").read_text(), re.M)
        sizes = {size: int(value) for size, value in declared}
        workloads.append(Workload(name, options.build.resolve(), sizes).shrunk(options.shrink))
    return options, workloads
