"""Lets AOTAutograd keep compiled graphs in its cache, so that a warm start skips its tracing."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

import torch
from torch._functorch import config as aot_config
from torch.fx import GraphModule

from polywell import _core
from polywell.torch.settings import Settings


@contextlib.contextmanager
def using_cache(module: GraphModule, settings: Settings, overlaps: object) -> Iterator[None]:
    # PyTorch's key knows nothing of the back end. Kernels and errors quote the source lines.
    lines = [node.stack_trace for node in module.graph.nodes]
    facts = repr([_release(), settings, torch.get_default_dtype(), overlaps, lines])
    tag = f"{torch.compiler.config.cache_key_tag} {hashlib.sha256(facts.encode()).hexdigest()}"
    # An entry is stored once both graphs exist, which has to happen under these settings.
    with (
        torch.compiler.config.patch(cache_key_tag=tag),
        aot_config.patch(bundled_autograd_cache=True, force_non_lazy_backward_lowering=True),
    ):
        yield


@functools.cache
def _release() -> str:
    """Changes with any edit of the back end."""
    digest = hashlib.sha256(_core.version.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
