"""What torch.compile's `mode`, `options` and `name` ask of the back end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch._inductor import list_mode_options

from polywell import _core
from polywell._arrays import device_named

# Each with its field. The last two have Inductor's names, by which its modes set them.
_OPTIONS = {
    "device": None,
    "arch": "arch",
    "fast_math": "fast_math",
    "batch_invariant": "batch_invariant",
    "products": "products",
    "tf32": "tf32",
    "triton.cudagraphs": "captures",
    "max_autotune": "tunes",
}


@dataclass(frozen=True)
class Settings:
    name: str | None = None
    simulates: bool = False
    arch: str = ""
    fast_math: bool = False
    batch_invariant: bool = False
    products: str = "fastest"
    tf32: bool = field(default_factory=lambda: torch.backends.cuda.matmul.fp32_precision == "tf32")
    captures: bool = False
    tunes: bool = False

    @staticmethod
    def of(options: dict[str, Any], mode: str | None = None, name: str | None = None) -> Settings:
        if unknown := sorted(set(options) - set(_OPTIONS)):
            raise _core.Error(f"unknown options {unknown}; Polywell takes {list(_OPTIONS)}")
        if options.keys() & {"device", "arch"} and options.get("device") != "sim":
            raise _core.Error(
                "the only 'device' is 'sim', and 'arch' needs it; tensors decide the rest"
            )
        modes = list_mode_options()
        if mode and mode not in modes:
            raise _core.Error(f"unknown mode {mode!r}; torch.compile has {list(modes)}")
        given = (modes[mode] if mode else {}) | options
        fields: dict[str, Any] = {
            name: (str if name in ("arch", "products") else bool)(given[option])
            for option, name in _OPTIONS.items()
            if name and option in given
        }
        return Settings(name, "device" in options, **fields)

    @property
    def chooses_products(self) -> bool:
        """Whether speed alone decides who computes a product."""
        return self.products == "fastest" and not self.batch_invariant

    def is_simulated(self, home: torch.device) -> bool:
        return self.simulates and home.type == "cpu"

    def device_for(self, home: torch.device) -> _core.Device:
        """Where the kernels for tensors on `home` run."""
        return (
            device_named("sim", self.arch) if self.is_simulated(home) else device_named(str(home))
        )

    def compile_options(self, name: str, variant: int = 0) -> _core.CompileOptions:
        return _core.CompileOptions(
            name, self.fast_math, self.batch_invariant, self.products, self.tf32, variant
        )
