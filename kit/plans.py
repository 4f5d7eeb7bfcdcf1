"""Each graph is compiled to a file, and whatever checks, times or profiles it loads that file."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graph_file import GraphFile, Sizes

from kit.processes import Deadline, run_all

if TYPE_CHECKING:
    from kit.visit import Visit


@dataclass
class Plan:
    graph: GraphFile
    sizes: Sizes
    device: str
    variants: list[int]  # All that compile to these very bytes.
    path: Path
    digest: str = ""
    compiled: dict[str, Any] = field(default_factory=dict)  # From `polywell compile --json`.
    # What its check found, and the launches that the check made.
    is_right: bool = False
    kernels: list[dict[str, Any]] | None = None

    @property
    def name(self) -> str:
        return f"{self.graph.name} (variant {self.variants[0]}, {self.device})"

    @property
    def record(self) -> dict[str, Any]:
        where = {"graph": self.graph.name, "sizes": self.sizes, "device": self.device}
        return where | {"variants": self.variants, "sha256": self.digest}


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def compile_plans(
    visit: Visit, devices: Sequence[str], variants: Sequence[int], deadline: Deadline
) -> list[Plan]:
    """The distinct plans, graph by graph. Failures are reported."""
    graphs = [graph for graph in visit.graphs if graph.refusal is None]
    plans, jobs = {}, []
    for graph, device, variant in product(graphs, devices, variants):
        path = visit.scratch / f"{graphs.index(graph)}-{device}-{variant}.plan"
        plan = Plan(graph, visit.sizes_of(graph), device, [variant], path)
        flags = [
            f"--device={device}",
            f"--schedule-variant={variant}",
            f"--output={path}",
            "--json",
        ]
        name = f"Compiling {plan.name}"
        plans[name] = plan
        jobs.append(visit.polywell(name, "compile", graph.path, *flags, sizes=plan.sizes))

    distinct: dict[tuple[GraphFile, str], Plan] = {}
    for outcome in visit.report.passed(run_all(jobs, deadline)):
        plan = plans[outcome.name]
        plan.digest, plan.compiled = digest_of(plan.path), outcome.json
        first = distinct.setdefault((plan.graph, plan.digest), plan)
        if first is not plan:
            first.variants += plan.variants
    return list(distinct.values())
