"""Small models with random weights, each with a batch. Their dropout is off, to compare results."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import transformers
from torch import nn

BATCH, WIDTH, HEADS, LAYERS, LENGTH, VOCABULARY = 8, 128, 4, 2, 64, 1000


class Case(NamedTuple):
    """The model takes the inputs by name, and gives a mapping with "loss" and "logits"."""

    model: nn.Module
    inputs: dict[str, torch.Tensor]


def images(side: int) -> dict[str, torch.Tensor]:
    return {"pixel_values": torch.randn(BATCH, 3, side, side), "labels": torch.arange(BATCH)}


def tokens(length: int = LENGTH) -> torch.Tensor:
    return torch.randint(3, VOCABULARY, (BATCH, length))


def decoder_sizes() -> dict[str, Any]:
    return {
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": 3 * WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS // 2,
    }


def vit() -> Case:
    config = transformers.ViTConfig(
        hidden_size=WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        intermediate_size=4 * WIDTH,
        image_size=64,
        patch_size=8,
        num_labels=10,
    )
    return Case(transformers.ViTForImageClassification(config), images(64))


def swin() -> Case:
    config = transformers.SwinConfig(
        image_size=64,
        embed_dim=WIDTH // 4,
        depths=[2, 1],
        num_heads=[2, 4],
        window_size=4,
        drop_path_rate=0.0,
        num_labels=10,
    )
    return Case(transformers.SwinForImageClassification(config), images(64))


def convnext() -> Case:
    config = transformers.ConvNextConfig(
        num_stages=2,
        hidden_sizes=[WIDTH // 4, WIDTH // 2],
        depths=[2, 1],
        layer_scale_init_value=0.1,
        num_labels=10,
    )
    return Case(transformers.ConvNextForImageClassification(config), images(64))


def t5() -> Case:
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=WIDTH,
        d_kv=WIDTH // HEADS,
        d_ff=3 * WIDTH,
        num_layers=LAYERS,
        num_heads=HEADS,
        dropout_rate=0.0,
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
        use_cache=False,
    )
    inputs = {"input_ids": tokens(), "decoder_input_ids": tokens(), "labels": tokens()}
    return Case(transformers.T5ForConditionalGeneration(config), inputs)


def whisper() -> Case:
    halves = {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": 4 * WIDTH}
    config = transformers.WhisperConfig(
        vocab_size=VOCABULARY,
        d_model=WIDTH,
        max_source_positions=LENGTH,
        max_target_positions=LENGTH,
        use_cache=False,
        begin_suppress_tokens=None,
        **{f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in halves.items()},
        **{f"{role}_token_id": 1 for role in ("pad", "bos", "eos", "decoder_start")},
    )
    inputs = {
        "input_features": torch.randn(BATCH, 80, 2 * LENGTH),
        "decoder_input_ids": tokens(32),
        "labels": tokens(32),
    }
    return Case(transformers.WhisperForConditionalGeneration(config), inputs)


def mixtral() -> Case:
    config = transformers.MixtralConfig(**decoder_sizes(), num_local_experts=4, use_cache=False)
    ids = tokens()
    return Case(transformers.MixtralForCausalLM(config), {"input_ids": ids, "labels": ids})


def mamba() -> Case:
    config = transformers.MambaConfig(
        vocab_size=VOCABULARY, hidden_size=WIDTH, num_hidden_layers=LAYERS, use_cache=False
    )
    ids = tokens(16)
    return Case(transformers.MambaForCausalLM(config), {"input_ids": ids, "labels": ids})


class TimedBlock(nn.Module):
    """A residual block of a diffusion model."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(8, width), nn.SiLU(), nn.Conv2d(width, after, 3, padding=1))
            for width in (before, after)
        )
        self.shift = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, after))
        self.skip = nn.Identity() if before == after else nn.Conv2d(before, after, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x) + self.shift(time)[..., None, None]) + self.skip(x)


class UNet(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.down = nn.ModuleList([TimedBlock(width, width), TimedBlock(width, 2 * width)])
        self.middle = TimedBlock(2 * width, 2 * width)
        self.up = nn.ModuleList([TimedBlock(4 * width, width), TimedBlock(2 * width, width)])
        self.head = nn.Sequential(nn.GroupNorm(8, width), nn.SiLU(), nn.Conv2d(width, 3, 1))

    def forward(self, noisy: torch.Tensor, steps: torch.Tensor, noise: torch.Tensor) -> Any:
        angles = steps[:, None] * torch.exp(torch.arange(WIDTH // 2) * -0.14)
        time = torch.cat([angles.sin(), angles.cos()], 1)
        x, skips = self.stem(noisy), []
        for block in self.down:
            skips.append(block(x, time))
            x = F.max_pool2d(skips[-1], 2)
        x = self.middle(x, time)
        for block, mode in zip(self.up, ("nearest", "bilinear"), strict=True):
            x = F.interpolate(x, scale_factor=2, mode=mode)
            x = block(torch.cat([x, skips.pop()], 1), time)
        x = self.head(x)
        return {"logits": x, "loss": F.mse_loss(x, noise)}


def unet() -> Case:
    noisy, noise = torch.randn(2, BATCH, 3, 32, 32).unbind()
    return Case(UNet(), {"noisy": noisy, "steps": torch.arange(BATCH), "noise": noise})


def perceptron(*widths: int) -> nn.Sequential:
    pairs = [(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*[layer for pair in pairs for layer in pair])


class Dlrm(nn.Module):
    TABLES, ROWS, DEPTH, DENSE = 8, 2000, 32, 13

    def __init__(self) -> None:
        super().__init__()
        bags = [nn.EmbeddingBag(self.ROWS, self.DEPTH, mode="sum") for _ in range(self.TABLES)]
        self.bags = nn.ModuleList(bags)
        self.bottom = perceptron(self.DENSE, WIDTH, self.DEPTH)
        self.register_buffer("pairs", torch.tril_indices(self.TABLES + 1, self.TABLES + 1, -1))
        self.top = perceptron(self.DEPTH + self.pairs.shape[1], WIDTH, WIDTH, 1)[:-1]

    def forward(
        self, dense: torch.Tensor, ids: torch.Tensor, offsets: torch.Tensor, clicks: torch.Tensor
    ) -> Any:
        x = self.bottom(dense)
        features = torch.stack([x, *(bag(ids[k], offsets) for k, bag in enumerate(self.bags))], 1)
        met = (features @ features.mT)[:, self.pairs[0], self.pairs[1]]
        logits = self.top(torch.cat([x, met], 1))[:, 0]
        return {"logits": logits, "loss": F.binary_cross_entropy_with_logits(logits, clicks)}


def dlrm(batch: int = 256) -> Case:
    lengths = torch.randint(1, 8, (batch,))
    inputs = {
        "dense": torch.randn(batch, Dlrm.DENSE),
        "ids": torch.randint(Dlrm.ROWS, (Dlrm.TABLES, int(lengths.sum()))),
        "offsets": lengths.cumsum(0) - lengths,
        "clicks": torch.randint(2, (batch,)).float(),
    }
    return Case(Dlrm(), inputs)


def llama() -> Case:
    config = transformers.LlamaConfig(**decoder_sizes(), eos_token_id=None, pad_token_id=0)
    return Case(transformers.LlamaForCausalLM(config), {"input_ids": tokens(8)[:1]})


MODELS: dict[str, Callable[[], Case]] = {
    make.__name__: make
    for make in (vit, swin, convnext, t5, whisper, mixtral, mamba, unet, dlrm, llama)
}
