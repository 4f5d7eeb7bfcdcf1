"""The results of ops whose items have names."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polywell._tensor import Tensor


class ValuesAndIndices(list["Tensor"]):
    """What `sort`, `topk`, `cummax`, `cummin`, and `max` or `min` along an axis give."""

    @property
    def values(self) -> Tensor:
        return self[0]

    @property
    def indices(self) -> Tensor:
        return self[1]


class Extremes(ValuesAndIndices):
    """Of `max(axis=...)`: a pair in PyTorch, and in NumPy the values, as which it calculates."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.values, name)

    def __getitem__(self, key: Any) -> Any:
        is_of_pair = isinstance(key, int | slice)
        return super().__getitem__(key) if is_of_pair else self.values[key]


def _on_values(operator: str) -> Callable[..., Any]:
    return lambda extremes, *others: getattr(extremes.values, operator)(*others)


for _stem in "add radd sub rsub mul rmul truediv rtruediv pow neg lt le gt ge".split():
    setattr(Extremes, f"__{_stem}__", _on_values(f"__{_stem}__"))


def named(op: str, keywords: dict[str, Any], results: list[Tensor]) -> list[Tensor]:
    if op in ("max", "min"):
        return Extremes(results) if "axis" in keywords else ValuesAndIndices(results)
    return ValuesAndIndices(results) if op in ("sort", "topk", "cummax", "cummin") else results
