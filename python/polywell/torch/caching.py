"""Lets AOTAutograd keep compiled graphs in its cache, so that a warm start skips its tracing."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch._functorch import config as aot_config
from torch._guards import TracingContext
from torch.fx import GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from polywell import _core
from polywell.torch.aliasing import all_overlaps
from polywell.torch.settings import Settings


@contextlib.contextmanager
def using_cache(module: GraphModule, examples: list[Any], settings: Settings) -> Iterator[None]:
    # PyTorch's key knows nothing of the back end. Kernels and errors quote the source lines.
    lines = [node.stack_trace for node in module.graph.nodes]
    facts = repr([_release(), settings, torch.get_default_dtype(), all_overlaps(examples), lines])
    tag = f"{torch.compiler.config.cache_key_tag} {hashlib.sha256(facts.encode()).hexdigest()}"
    # An entry is stored once both graphs exist, which has to happen under these settings.
    stores = {"bundled_autograd_cache": True, "force_non_lazy_backward_lowering": True}
    stores["unlift_effect_tokens"] = True  # A graph from the cache is not given any.
    # `donate_nothing` does not reach the metadata of a graph on subclasses, such as DTensor.
    if torch.is_grad_enabled() and any(map(is_traceable_wrapper_subclass, examples)):
        stores = {}
    with torch.compiler.config.patch(cache_key_tag=tag), aot_config.patch(stores):
        yield


def donate_nothing() -> None:
    """Or a backward graph that is compiled ahead of its first run would refuse `retain_graph`."""
    if (context := TracingContext.try_get()) and context.fw_metadata:
        context.fw_metadata.bw_donated_idxs = []


@functools.cache
def _release() -> str:
    """Changes with any edit of the back end."""
    digest = hashlib.sha256(_core.version.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
