"""Tokens a second on the CPU: examples/llama.cpp beside llama.cpp and `transformers`.

python benchmarks/language_model.py FOLDER --llama-cpp BIN [--tokens 128] [--rounds 3]

FOLDER is a checkpoint from Hugging Face, and BIN holds llama-bench and llama-quantize. It needs the
package `gguf`.
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gguf
import torch
import transformers

EXAMPLE = Path(__file__).parents[1] / "build/bin/llama"
PROMPT = [1, 4093, 198, 19556]
# The example's formats, each with llama.cpp's of as many bits.
FORMATS = {"f32": "F32", "bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}


def write_gguf(model: transformers.LlamaForCausalLM, path: Path) -> None:
    """For timing only: it has no tokenizer, and its rotary pairs are in another order."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        writer.add_tensor(names.get_name(name, [".weight"]), weight.detach().float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def output_of(*command: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)


def example_speed(folder: str, weights: str, tokens: int) -> float:
    flags = ["--weights", weights, "--tokens", tokens + 1, "--ignore-end"]
    report = output_of(EXAMPLE, folder, *flags, *PROMPT).stderr
    return float(re.findall(r"([\d.]+) tokens a second", report)[0])


def llama_cpp_speed(programs: Path, file: Path, tokens: int) -> float:
    flags = ["-p", 0, "-n", tokens, "-r", 1, "-t", torch.get_num_threads(), "-o", "json"]
    return json.loads(output_of(programs / "llama-bench", "-m", file, *flags).stdout)[0]["avg_ts"]


def transformers_speed(model: transformers.LlamaForCausalLM, tokens: int) -> float:
    """Without the prompt, as the others are timed."""

    def seconds(count: int) -> float:
        start = time.perf_counter()
        model.generate(torch.tensor([PROMPT]), max_new_tokens=count, min_new_tokens=count)
        return time.perf_counter() - start

    return tokens / (seconds(tokens + 1) - seconds(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--llama-cpp", type=Path, required=True, metavar="BIN")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()

    print(
        "| Weights | Polywell | llama.cpp | transformers | Over llama.cpp |\n|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        whole, file = Path(scratch, "whole.gguf"), Path(scratch, "model.gguf")
        write_gguf(transformers.LlamaForCausalLM.from_pretrained(flags.folder), whole)
        for ours, theirs in FORMATS.items():
            output_of(flags.llama_cpp / "llama-quantize", "--pure", whole, file, theirs)
            sides: list[Callable[[], float]] = [
                lambda ours=ours: example_speed(flags.folder, ours, flags.tokens),
                lambda: llama_cpp_speed(flags.llama_cpp, file, flags.tokens),
            ]
            if dtype := {"f32": torch.float32, "bf16": torch.bfloat16}.get(ours):
                model = transformers.LlamaForCausalLM.from_pretrained(flags.folder, dtype=dtype)
                sides.append(lambda model=model: transformers_speed(model, flags.tokens))
            rounds = [[side() for side in sides] for _ in range(flags.rounds)]
            speeds = [statistics.median(column) for column in zip(*rounds, strict=True)]
            cells = [*(f"{speed:.1f}" for speed in speeds), ""][:3]
            print(f"| {ours} | {' | '.join(cells)} | {speeds[0] / speeds[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
