"""Whole models against eager PyTorch. The pretrained ones come from Hugging Face."""

import copy

import pytest
import torch
import torch.nn.functional as F
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import polywell.torch
from polywell.torch.support import LIBRARY_REASONS, why_no_rule


class EagerOps(TorchDispatchMode):
    """Counts the ops that take at least one kernel each, apart from library work."""

    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        free = op.is_view or op.overloadpacket.__name__ in ("_unsafe_view", "empty", "empty_like")
        self.count += not free and why_no_rule(op.overloadpacket.__name__) not in LIBRARY_REASONS
        return op(*args, **kwargs or {})


def language_model(kind, name):
    model = kind.from_pretrained(name).eval()
    ids = torch.randint(model.config.vocab_size, (2, 16))
    mask = (torch.arange(16) < torch.tensor([[16], [11]])).long()
    return model, {"input_ids": ids, "attention_mask": mask, "labels": ids}


class ResidualBlock(nn.Module):
    def __init__(self, before, width):
        super().__init__()
        stride = width // before
        self.conv1 = nn.Conv2d(before, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        shrink = nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*shrink * (stride > 1))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With the parameter names of the published checkpoints."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(ResidualBlock(max(width // 2, 64), width), ResidualBlock(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, images, labels):
        x = F.max_pool2d(self.bn1(self.conv1(images)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits = self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return {"logits": logits, "loss": F.cross_entropy(logits, labels)}


def resnet18():
    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model, {"images": torch.randn(4, 3, 64, 64), "labels": torch.arange(4)}


PRETRAINED = {
    "distilgpt2": lambda: language_model(
        transformers.AutoModelForCausalLM, "distilbert/distilgpt2"
    ),
    "distilbert": lambda: language_model(
        transformers.AutoModelForMaskedLM, "distilbert/distilbert-base-uncased"
    ),
    "resnet18": resnet18,
}


def assert_near(ours, theirs, scale=0.0):
    """Within a thousandth in norm. Rounding differs, and a deep network amplifies that."""
    assert (ours - theirs).norm() <= 1e-3 * max(theirs.norm(), scale)


def show(name, eager_ops, report):
    left = [(op, why, n) for graph in report.graphs for (op, why), n in graph.left.items()]
    other = [(op, n) for op, why, n in left if why not in LIBRARY_REASONS]
    fused = sum(graph.fused.total() for graph in report.graphs)
    aliased = sum(graph.aliased.total() for graph in report.graphs)
    launches = sum(graph.launches for graph in report.graphs)
    print(
        f"\n{name}: {eager_ops.count} eager ops became {launches} launches and {other}; "
        f"{fused} nodes fused ({report.coverage:.1%}), {aliased} views made without a kernel"
    )


@pytest.mark.long
@pytest.mark.parametrize("name", PRETRAINED)
def test_a_pretrained_model_matches_eager(name, device, compiled):
    model, inputs = PRETRAINED[name]()
    twin = copy.deepcopy(model)
    with_gradients = device == "cpu"

    def step(module):
        with torch.set_grad_enabled(with_gradients):
            result = module(**inputs)
        if with_gradients:
            result["loss"].backward()
        return result

    with EagerOps() as eager_ops:
        theirs = step(model)
    with polywell.torch.record() as report:
        ours = step(compiled(twin))
    show(f"{name} on {device}", eager_ops, report)

    assert_near(ours["logits"], theirs["logits"])
    assert_near(ours["loss"], theirs["loss"])
    for a, b in zip(twin.buffers(), model.buffers(), strict=True):
        assert_near(a.float(), b.float())
    if with_gradients:
        # A gradient that should be zero, such as that of attention's key bias, is only noise.
        typical = torch.stack([p.grad.norm() for p in model.parameters()]).median()
        for a, b in zip(twin.parameters(), model.parameters(), strict=True):
            assert_near(a.grad, b.grad, scale=typical / 100)
    assert report.coverage >= 0.95


def test_a_small_llama_trains_along_the_eager_loss_curve():
    torch.compiler.reset()
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=176,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    model = transformers.LlamaForCausalLM(config)
    twin = copy.deepcopy(model)
    batches = (torch.arange(32) * 3 + torch.randint(256, (20, 4, 1))) % 256

    def losses(module):
        optimizer = torch.optim.AdamW(module.parameters(), lr=3e-3)
        for ids in batches:
            loss = module(input_ids=ids, labels=ids).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    with EagerOps() as eager_ops:
        model(input_ids=batches[0], labels=batches[0]).loss.backward()
    with polywell.torch.record() as report:
        ours = list(losses(torch.compile(twin, backend="polywell")))
    show("Llama", eager_ops, report)
    assert ours == pytest.approx(list(losses(model)), rel=1e-4)
    assert ours[-1] < 0.7 * ours[0]
    assert report.coverage >= 0.95
