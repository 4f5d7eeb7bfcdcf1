"""Whole models on the CPU: eager PyTorch, and torch.compile with Inductor and with Polywell.

python benchmarks/models.py [MODEL...] [--rounds 15] [--no-inductor]

It fails if a result differs from eager's, or if anything but library work stays with PyTorch.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable

import torch
import transformers
from model_zoo import MODELS, Case

import polywell.torch
from polywell.torch.support import LIBRARY_REASONS

SIDES = ("eager", "inductor", "polywell")
NEW_TOKENS, CACHE_LENGTH = 32, 512
LEAST_SECONDS_A_ROUND = 0.05

Step = Callable[[], list[torch.Tensor]]


def step_of(case: Case, task: str, side: str) -> Step:
    """On a copy of the model. It gives all that is compared."""
    model = copy.deepcopy(case.model).train(task == "training")
    if side != "eager":
        model.forward = torch.compile(model.forward, backend=side)

    def train() -> list[torch.Tensor]:
        model.zero_grad()
        loss = model(**case.inputs)["loss"]
        loss.backward()
        return [loss.detach(), *(p.grad for p in model.parameters() if p.grad is not None)]

    @torch.no_grad()
    def infer() -> list[torch.Tensor]:
        return [model(**case.inputs)["logits"]]

    def generate() -> list[torch.Tensor]:
        result = model.generate(
            **case.inputs,
            cache=transformers.StaticCache(model.config, max_cache_len=CACHE_LENGTH),
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return [torch.stack(result.logits)]

    return {"training": train, "inference": infer, "generate": generate}[task]


def deviation(ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> float:
    """The worst, in norm. A gradient that should be zero is noise, and held to the typical one."""
    typical = statistics.median(float(each.norm()) for each in theirs)
    return max(
        float((a - b).norm()) / max(float(b.norm()), typical / 100)
        for a, b in zip(ours, theirs, strict=True)
    )


def milliseconds(steps: dict[str, Step], rounds: int) -> dict[str, float]:
    """Medians. The sides take turns, so that they share the machine's noise."""
    times: dict[str, list[float]] = {side: [] for side in steps}
    for _ in range(rounds):
        for side, step in steps.items():
            step()
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < LEAST_SECONDS_A_ROUND:
                step()
                count += 1
            times[side].append(1e3 * elapsed / count)
    return {side: statistics.median(each) for side, each in times.items()}


def measure(name: str, task: str, sides: list[str], rounds: int) -> tuple[dict[str, float], str]:
    """Each side's time, and what is wrong with Polywell's."""
    torch.compiler.reset()
    torch.manual_seed(0)
    case = MODELS[name]()
    steps = {side: step_of(case, task, side) for side in sides}
    with polywell.torch.record() as report:
        results = {side: [step() for _ in range(2)][-1] for side, step in steps.items()}
    left = {op for g in report.graphs for op, why in g.left if why not in LIBRARY_REASONS}
    faults = [f"left to PyTorch: {', '.join(sorted(left))}"] if left else []
    if not (error := deviation(results["polywell"], results["eager"])) <= 1e-3:
        faults.append(f"off by {error:.1e}")
    return milliseconds(steps, rounds), "; ".join(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--no-inductor", action="store_true", help="it takes minutes to compile")
    flags = parser.parse_args()
    if unknown := set(flags.models) - set(MODELS):
        parser.error(f"unknown models {sorted(unknown)}; there are {', '.join(MODELS)}")
    sides = [side for side in SIDES if side != "inductor" or not flags.no_inductor]
    peers = sides[:-1]

    titles = ["Model", "Task", *(f"{x.title()}, ms" for x in sides), *(f"Over {x}" for x in peers)]
    print(f"| {' | '.join(titles)} |\n|---|---|{'--:|' * (len(titles) - 2)}")
    ratios, failed = [], False
    for name in flags.models:
        for task in ["generate"] if name == "llama" else ["training", "inference"]:
            times, fault = measure(name, task, sides, flags.rounds)
            ratios.append([times[peer] / times["polywell"] for peer in peers])
            cells = [name, task, *(f"{x:.2f}" for x in (*times.values(), *ratios[-1]))]
            print(f"| {' | '.join(cells)} | {fault}".rstrip(), flush=True)
            failed |= bool(fault)
    for peer, column in zip(peers, zip(*ratios, strict=True), strict=True):
        mean = statistics.geometric_mean(column)
        print(f"Speed over {peer}: {mean:.2f} in geometric mean, and at least {min(column):.2f}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
