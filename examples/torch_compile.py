"""Trains a small network for a step under torch.compile, and prints what Polywell fused."""

import copy

import torch
from torch import nn

import polywell.torch

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
model.to(device)
eager = copy.deepcopy(model)
x = torch.randn(32, 256, device=device)

with polywell.torch.record() as report:
    torch.compile(model, backend="polywell")(x).square().mean().backward()
print(report)

eager(x).square().mean().backward()
torch.testing.assert_close(model[0].weight.grad, eager[0].weight.grad)
