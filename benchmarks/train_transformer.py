"""Follows examples/train_transformer.cpp with eager PyTorch, from the same weights and batches.

python benchmarks/train_transformer.py [--steps 50] [--rounds 5]
"""

from __future__ import annotations

import argparse
import math
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

LETTERS, WIDTH, HEADS, LAYERS, BATCH, LENGTH = 64, 128, 4, 2, 16, 64
EXAMPLE = Path(__file__).parents[1] / "build/bin/train_transformer"


class Run(NamedTuple):
    losses: list[float]
    milliseconds: list[float]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters = nn.Embedding(LETTERS, WIDTH)
        self.places = nn.Embedding(LENGTH, WIDTH)
        blocks = [Block() for _ in range(LAYERS)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, LETTERS))

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        logits = self.body(self.letters(text[:, :-1]) + self.places.weight)
        return F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


def run_example(steps: int, record: Path, example: Path = EXAMPLE) -> Run:
    printed = subprocess.check_output([example, "cpu", str(steps), record], text=True)
    lines = re.findall(r"loss (\S+) in (\S+) ms", printed)
    return Run([float(loss) for loss, _ in lines], [float(ms) for _, ms in lines])


def run_eager(record: Path) -> Run:
    model = Transformer()
    data = bytearray(record.read_bytes())
    count = sum(parameter.numel() for parameter in model.parameters())
    weights = torch.frombuffer(data, dtype=torch.float32, count=count)
    nn.utils.vector_to_parameters(weights.clone(), model.parameters())
    batches = torch.frombuffer(data, dtype=torch.int64, offset=weights.nbytes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, betas=(0.9, 0.95), weight_decay=0.1)
    run = Run([], [])
    for batch in batches.view(-1, BATCH, LENGTH + 1):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        run.losses.append(loss.item())
        run.milliseconds.append(1000 * (time.perf_counter() - start))
    return run


def largest_deviation(ours: Run, eager: Run) -> float:
    pairs = zip(ours.losses, eager.losses, strict=True)
    return max(abs(a / b - 1) if math.isfinite(a) else math.inf for a, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5, help="of both programs, in turn")
    args = parser.parse_args()
    speedups = []
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "start")
        for _ in range(args.rounds):
            ours, eager = run_example(args.steps, record), run_eager(record)
            times = [statistics.median(run.milliseconds) for run in (ours, eager)]
            speedups.append(times[1] / times[0])
            print(f"median step: Polywell {times[0]:.1f} ms, eager {times[1]:.1f} ms")
    print(f"loss {ours.losses[0]:.3f} to {ours.losses[-1]:.3f}")
    print(f"largest relative deviation from eager's: {largest_deviation(ours, eager):.1e}")
    print(f"{statistics.median(speedups):.2f} times as fast as eager")


if __name__ == "__main__":
    main()
