"""What the back end fused, what it left to PyTorch, and why."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from polywell.torch.region import CompiledRegion
from polywell.torch.support import LIBRARY_REASONS


@dataclass
class GraphReport:
    kind: str  # "forward", "backward" or "inference".
    regions: list[CompiledRegion] = field(default_factory=list)
    # Nodes by op: those inside regions, and views that only PyTorch's own ops read.
    fused: Counter[str] = field(default_factory=Counter)
    aliased: Counter[str] = field(default_factory=Counter)
    # Nodes by op and reason.
    left: Counter[tuple[str, str]] = field(default_factory=Counter)
    name: str | None = None  # As given to torch.compile.
    checks: int = 0  # Assertions on a tensor's value, which PyTorch makes.

    @property
    def launches(self) -> int:
        """Polywell's kernels, counting the regions that have run."""
        return sum(len(region.launches or ()) for region in self.regions)

    def __str__(self) -> str:
        title = f"{self.name}, {self.kind}" if self.name else self.kind
        lines = [
            f"{title}: {self.fused.total()} nodes fused into {len(self.regions)} regions and "
            f"{self.launches} launches, {self.aliased.total()} views made without a kernel, "
            f"{self.left.total()} nodes left to PyTorch",
            "  fused: " + ", ".join(f"{count} {op}" for op, count in self.fused.most_common()),
        ]
        lines += [f"  left: {count} {op}: {why}" for (op, why), count in self.left.most_common()]
        lines += [f"  checks by PyTorch: {self.checks}"] if self.checks else []
        return "\n".join(lines)


@dataclass(eq=False)
class Report:
    graphs: list[GraphReport] = field(default_factory=list)

    @property
    def coverage(self) -> float:
        """Of the nodes that need a kernel or are fused, the share that is fused.

        Matrix products, convolutions and attention are not counted.
        """
        fused = sum(graph.fused.total() for graph in self.graphs)
        missed = sum(
            count
            for graph in self.graphs
            for (_, reason), count in graph.left.items()
            if reason not in LIBRARY_REASONS
        )
        return fused / (fused + missed) if missed else 1.0

    def __str__(self) -> str:
        return "\n".join(map(str, self.graphs))


_recording: list[Report] = []


@contextlib.contextmanager
def record() -> Iterator[Report]:
    """Collects the compiled graphs that run for the first time meanwhile."""
    report = Report()
    _recording.append(report)
    try:
        yield report
    finally:
        _recording.remove(report)


def publish(graph: GraphReport) -> None:
    for report in _recording:
        report.graphs.append(graph)
