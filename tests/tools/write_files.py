"""Writes files/ with NumPy, safetensors and transformers, for the tests to read."""

from pathlib import Path

import numpy
import torch
from safetensors.torch import save_file
from transformers import GPT2Config, GPT2Model

FOLDER = Path(__file__).parent / "files"

arrays = {
    "x": numpy.arange(1, 7, dtype="float32").reshape(3, 2),
    "layers.0/kernel:0": numpy.asfortranarray(numpy.arange(6, dtype=">i4").reshape(2, 3)),
    "u16": numpy.array([1, 2**16 - 1], dtype=">u2"),
    "u32": numpy.array([1, 2**32 - 1], dtype="uint32"),
    "u64": numpy.array([1, 2**53], dtype="uint64"),
    "huge": numpy.array([2**63], dtype="uint64"),
    "words": numpy.array(["unused"]),
}
numpy.savez(FOLDER / "stored.npz", **arrays)
numpy.savez_compressed(FOLDER / "compressed.npz", **arrays)

tensors = {
    name: torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
    for name, array in arrays.items()
    if name != "words"
}
tensors["spectrum"] = torch.tensor([1 + 2j], dtype=torch.complex64)
tensors["scales"] = torch.ones(3).to(torch.float8_e8m0fnu)
save_file(tensors, FOLDER / "mixed.safetensors", metadata={"format": "pt", "note": "épreuve"})

torch.manual_seed(0)
model = GPT2Model(
    GPT2Config(
        vocab_size=3, n_positions=2, n_embd=2, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
)
model.wte.weight.data = torch.arange(1.0, 7.0).reshape(3, 2)
model.save_pretrained(FOLDER / "sharded", max_shard_size=250)
(FOLDER / "sharded" / "config.json").unlink()
