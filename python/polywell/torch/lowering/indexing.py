"""Reads at positions that are data."""

from __future__ import annotations

from typing import Any

import torch

from polywell import ops
from polywell._core import DType
from polywell.torch.rules import aten, rule, same_as

same_as("index_select", aten.index_select.default)
# An empty index may have any dtype.
rule(aten.gather.default)(lambda _, x, dim, index: ops.gather(x, dim, ops.cast(index, DType.i64)))
rule(aten.take.default)(lambda _, x, index: ops.index(ops.flatten(x), [index]))
rule(aten.embedding.default)(lambda _, table, ids, *ignored: ops.embedding(ids, table))


def has_mask(_: Any, indices: list[Any]) -> str | None:
    masked = any(each is not None and each.dtype in (torch.bool, torch.uint8) for each in indices)
    return "its size depends on a mask" if masked else None


same_as("index", aten.index.Tensor, aten._unsafe_index.Tensor, objection=has_mask)
