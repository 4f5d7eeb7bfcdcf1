"""What torch.compile costs on the host, with Inductor and with Polywell, on one CPU thread.

python benchmarks/host_time.py [--rounds 5]
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from model_zoo import llama
from models import milliseconds

BACK_ENDS = ("inductor", "polywell")
LINKS, ROWS, WIDTH = 17, 4, 16


def chain(x: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
    for weight in weights:
        x = torch.relu(x @ weight) * 0.5 + x
    return x


def time_chain(rounds: int, **options: str) -> dict[str, float]:
    """In microseconds. The options are Polywell's."""
    arguments = torch.randn(ROWS, WIDTH), [torch.randn(WIDTH, WIDTH) / WIDTH for _ in range(LINKS)]
    functions = {
        "eager": chain,
        "inductor": torch.compile(chain),
        "polywell": torch.compile(chain, backend="polywell", options=options),
    }
    steps = {side: functools.partial(each, *arguments) for side, each in functions.items()}
    for step in steps.values():
        torch.testing.assert_close(step(), chain(*arguments))
    return {side: 1e3 * time for side, time in milliseconds(steps, rounds).items()}


def first_training_step(back_end: str) -> float:
    """In seconds, from `torch.compile` on."""
    model, inputs = llama()
    start = time.perf_counter()
    torch.compile(model, backend=back_end)(**inputs, labels=inputs["input_ids"]).loss.backward()
    return time.perf_counter() - start


def time_starts(rounds: int) -> dict[str, list[float]]:
    """Each in a process of its own. The first of each side finds empty caches."""
    times: dict[str, list[float]] = {side: [] for side in BACK_ENDS}
    with tempfile.TemporaryDirectory() as folder:
        caches = {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/pytorch", "POLYWELL_CACHE_DIR": folder}
        for _ in range(1 + rounds):
            for side in BACK_ENDS:
                command = [sys.executable, __file__, "--start", side]
                times[side].append(float(subprocess.check_output(command, env=os.environ | caches)))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--start", choices=BACK_ENDS, help="only print the time of a first step")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    if flags.start:
        print(first_training_step(flags.start))
        return

    def show(title: str, times: dict[str, float], digits: int) -> None:
        cells = [f"{times[x]:.{digits}f}" if x in times else "" for x in ("eager", *BACK_ENDS)]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)

    print("| What | Eager | Inductor | Polywell |\n|---|--:|--:|--:|")
    show(f"{LINKS} tiny products with their regions, µs", time_chain(3 * flags.rounds), 0)
    show("The products left to PyTorch, µs", time_chain(3 * flags.rounds, products="library"), 0)
    starts = time_starts(flags.rounds)
    show("A Llama's first step, cold, s", {k: v[0] for k, v in starts.items()}, 1)
    show("From warm caches, s", {k: statistics.median(v[1:]) for k, v in starts.items()}, 2)


if __name__ == "__main__":
    main()
