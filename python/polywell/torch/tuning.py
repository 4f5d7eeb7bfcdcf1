"""Times the variants of a region's schedules, for `mode="max-autotune"`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from polywell import _core
from polywell.torch.recipe import Recipe

# A variant must take less than this share of the best time so far, or noise would choose.
_MARGIN = 0.97


def tuned(
    runner: _core.Runner, make_runner: Callable[[int], _core.Runner], recipe: Recipe
) -> Callable[..., list[torch.Tensor]]:
    """Like `runner.run`, but a call that needs a new plan first finds the fastest."""
    rivals = [make_runner(variant) for variant in range(1, _core.schedule_variants)]

    def run(*arguments: Any) -> list[torch.Tensor]:
        if runner.prepare(*arguments) and (best := _fastest([runner, *rivals], arguments, recipe)):
            runner.prefer_variant(best, *arguments)
        return runner.run(*arguments)

    return run


def _fastest(runners: list[_core.Runner], arguments: tuple[Any, ...], recipe: Recipe) -> int:
    distinct: dict[tuple[str, ...], int] = {}
    for variant, runner in enumerate(runners):
        runner.prepare(*arguments)
        distinct.setdefault(tuple(launch.summary for launch in runner.launches or ()), variant)
    best, least = 0, float("inf")
    for variant in distinct.values() if len(distinct) > 1 else ():
        time = milliseconds(_trial(runners[variant], arguments, recipe), recipe.home)
        if time < _MARGIN * least:
            best, least = variant, time
    return best


def _trial(runner: _core.Runner, arguments: tuple[Any, ...], recipe: Recipe) -> Callable[[], None]:
    """A run that writes to copies."""
    copied = list(arguments)
    for k in recipe.updated:
        given = arguments[k]
        copied[k] = given.new_empty_strided(given.shape, given.stride()).copy_(given)
    # A position that each run advances would leave its axis.
    counters = [k for k in recipe.updated if not arguments[k].is_floating_point()]

    def run() -> None:
        for k in counters:
            copied[k].copy_(arguments[k])
        runner.run(*copied)

    return run


def milliseconds(run: Callable[[], None], device: torch.device) -> float:
    from torch._inductor.runtime.benchmarking import benchmarker

    if device.type == "cpu":
        return benchmarker.benchmark_cpu(run, warmup=5, rep=25)
    with torch.cuda.device(device):
        return benchmarker.benchmark_gpu(run)
