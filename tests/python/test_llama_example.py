"""examples/llama.cpp against `transformers`, on the build that `make` leaves."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

PROGRAM = Path(__file__).parents[2] / "build/bin/llama"
PROMPT = [1, 93, 198, 56, 7]
SIZES = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
SCALED_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def generate(folder, *flags, prompt=PROMPT):
    words = list(map(str, [PROGRAM, folder, *flags, *prompt]))
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return list(map(int, result.stdout.split())), result.stderr


def saved_model(folder, **options):
    torch.manual_seed(0)
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        **SIZES, **heads, initializer_range=0.2, eos_token_id=None, **options
    )
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained(folder, max_shard_size="200KB")
    return model


@torch.no_grad()
def logits_before(model, tokens, prompt=PROMPT):
    return model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]


def dequantized(weight, weights):
    if weights == "bf16":
        return weight.bfloat16().float()
    if weights == "int8":
        scales = weight.abs().amax(1, keepdim=True) / 127
        return (weight / scales).round() * scales
    groups = weight.unflatten(1, (-1, 32))
    scales = (groups.gather(2, groups.abs().argmax(2, keepdim=True)) / -8).bfloat16().float()
    return ((groups / scales).round().clamp(-8, 7) * scales).flatten(1)


@pytest.mark.parametrize(
    "options", [{"tie_word_embeddings": True}, {"head_dim": 32, "rope_parameters": SCALED_ROPE}]
)
def test_greedy_tokens_equal_those_of_transformers(tmp_path, device, options):
    model = saved_model(tmp_path, **options)
    tokens, report = generate(tmp_path, "--device", device, "--weights", "f32", "--tokens", 12)
    assert len(tokens) == 12
    assert tokens == logits_before(model, tokens).argmax(1).tolist()
    assert "2 compilations" in report


@pytest.mark.parametrize("weights", ["bf16", "int8", "int4"])
def test_narrow_weights(tmp_path, device, weights):
    model = saved_model(tmp_path)
    for weight in (each for each in model.parameters() if each.ndim == 2):
        weight.data = dequantized(weight.data, weights)
    tokens, report = generate(tmp_path, "--device", device, "--weights", weights, "--tokens", 8)
    logits = logits_before(model, tokens)
    # On a GPU the activations are bf16, which may turn a close race.
    gaps = logits.amax(1) - logits[range(8), tokens]
    assert gaps.max() <= (0.15 if device == "sim" else 0)
    if device == "sim":
        assert int(re.findall(r"(\d+) launches", report)[0]) <= 6 * SIZES["num_hidden_layers"] + 2


def test_sampling_stays_within_top_k_and_top_p_and_follows_the_seed(tmp_path):
    model = saved_model(tmp_path)
    flags = "--weights", "f32", "--top-k", 8, "--top-p", 0.7, "--temperature", 1.5, "--seed"
    first, again, other = (generate(tmp_path, *flags, seed)[0] for seed in (1, 1, 2))
    assert first == again != other
    best, ids = (logits_before(model, first) / 1.5).topk(8)
    ahead = best.softmax(1).cumsum(1) - best.softmax(1)
    chosen = ids == torch.tensor(first)[:, None]
    assert chosen.any(1).all() and ahead[chosen].max() < 0.7
    assert not chosen[:, 0].all()


def test_it_stops_at_an_end_token_and_refuses_other_models(tmp_path):
    saved_model(tmp_path)
    tokens = generate(tmp_path, "--tokens", 6)[0]
    file = tmp_path / "config.json"
    config = json.loads(file.read_text())
    file.write_text(json.dumps(config | {"eos_token_id": [999, tokens[3]]}))
    assert generate(tmp_path, "--tokens", 6)[0] == tokens[: tokens.index(tokens[3]) + 1]
    with pytest.raises(AssertionError, match="index 256 is outside"):
        generate(tmp_path, prompt=[256])
    file.write_text(json.dumps(config | {"model_type": "gpt2"}))
    with pytest.raises(AssertionError, match="must be llama"):
        generate(tmp_path)


@pytest.mark.long
def test_a_pretrained_model(device):
    patterns = ["*.json", "*.safetensors"]
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt, count = [1, 4093, 198, 19556], 64 if device == "cpu" else 4
    flags = "--device", device, "--weights", "f32", "--tokens", count, "--ignore-end"
    tokens, report = generate(folder, *flags, prompt=prompt)
    print(report)
    assert len(tokens) == count
    assert tokens == logits_before(model, tokens, prompt).argmax(1).tolist()
