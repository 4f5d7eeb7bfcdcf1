"""Draws docs/headline.svg from the tables of docs/performance.md. It needs matplotlib.

python benchmarks/plot_headline.py
"""

from __future__ import annotations

import itertools
import statistics
from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes

DOCS = Path(__file__).parents[1] / "docs"


def column(section: str, title: str) -> list[str]:
    """Of the first table under a heading."""
    lines = (DOCS / "performance.md").read_text().partition(f"## {section}\n")[2].splitlines()
    from_table = itertools.dropwhile(lambda line: not line.startswith("|"), lines)
    titles, _, *rows = (
        [cell.strip() for cell in line.split("|")] for line in itertools.takewhile(bool, from_table)
    )
    return [row[titles.index(title)] for row in rows]


def quotient(cell: str) -> float:
    ours, theirs = (float(each) for each in cell.split("/"))
    return theirs / ours


def draw(axes: Axes, ratios: list[float], title: str, colour: str) -> None:
    axes.bar(range(len(ratios)), [each - 1 for each in sorted(ratios)], bottom=1, color=colour)
    mean = statistics.geometric_mean(ratios)
    axes.set(yscale="log", ylim=(0.8, 128), xticks=[], xlabel=f"{len(ratios)} graphs, in order")
    axes.set_yticks([1, 2, 4, 16, 64], labels=["1x", "2x", "4x", "16x", "64x"])
    axes.minorticks_off()
    axes.axhline(mean, color="black", linestyle=":", linewidth=1)
    axes.annotate(f"{mean:.1f}x in geometric mean", (0, 1.15 * mean))
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "polywell"})
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3), layout="constrained")
    timed = list(map(float, column("On a CPU", "Ratio")))
    predicted = list(map(quotient, column("Kernels beside Inductor's", "Predicted µs")))
    draw(left, timed, "CPU, timed: speed over the faster\nof eager and torch.compile", "#2563a8")
    draw(right, predicted, "H100, predicted and not measured:\nspeed over torch.compile", "#9aa5b1")
    figure.savefig(DOCS / "headline.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
