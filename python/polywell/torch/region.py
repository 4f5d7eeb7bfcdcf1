"""Runs a region on real tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from polywell import _core
from polywell.torch import tensors, tuning
from polywell.torch.recipe import Recipe
from polywell.torch.settings import Settings


class CompiledRegion:
    """Its kernels are compiled when it first runs, or read from the disk cache."""

    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        self._recipe = recipe
        self._settings = settings
        self.name = recipe.name

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledRegion, (self._recipe, self._settings)

    @property
    def launches(self) -> list[_core.Launch] | None:
        """Of the newest plan."""
        return self._runner.launches

    @property
    def graph_text(self) -> str:
        return self._runner.graph_text

    def function(self) -> Callable[..., list[torch.Tensor]]:
        """Takes the inputs, the value of each of the recipe's needed integers, and any key."""
        recipe = self._recipe
        run: Callable[..., list[torch.Tensor]] = self._runner.run
        if self._settings.tunes and not self._settings.is_simulated(recipe.home):
            run = tuning.tuned(self._runner, self._make_runner, recipe)
        if not recipe.integers.needed:
            return run
        end = -1 if recipe.takes_key else None
        first = -len(recipe.integers.needed) - recipe.takes_key

        def run_with_integers(*values: Any) -> list[torch.Tensor]:
            conveyed = recipe.integers.arguments(values[first:end], recipe.home)
            return run(*values[:first], *conveyed, *values[end or len(values) :])

        return run_with_integers

    @functools.cached_property
    def _runner(self) -> _core.Runner:
        return self._make_runner(0)

    def _make_runner(self, variant: int) -> _core.Runner:
        recipe, settings = self._recipe, self._settings
        return _core.Runner(
            settings.compile_options(recipe.name, variant),
            recipe.trace,
            settings.device_for(recipe.home),
            tensors.pool_on(recipe.home),
            recipe.takes_key,
        )
