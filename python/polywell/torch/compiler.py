"""From Dynamo's graph, through AOTAutograd, to graphs that call Polywell's regions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from polywell.torch import aliasing, cuda_graphs, draws, short_attention
from polywell.torch.caching import donate_nothing, using_cache
from polywell.torch.decompositions import decompositions
from polywell.torch.graph import CompiledGraph
from polywell.torch.report import GraphReport
from polywell.torch.rewriter import rewrite
from polywell.torch.settings import Settings


def backend(
    module: GraphModule,
    example_inputs: list[Any],
    options: dict[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The options {"device": "sim", "arch": "sm_90"} run CUDA kernels on CPU tensors.

    The name labels the reports.
    """
    settings = Settings.of(options or {}, mode, name)
    with (
        using_cache(module, example_inputs, settings),
        draws.keeping_dead_draws(),
        aliasing.noting_mutations() as mutated,
    ):
        compiled = aot_autograd(**_aot_arguments(settings))(module, example_inputs)
    return aliasing.guard_overlaps(compiled, module, example_inputs, mutated)


backend.reset = cuda_graphs.reset  # type: ignore[attr-defined]


def aot_settings(options: dict[str, Any], name: str | None = None) -> dict[str, Any]:
    """The arguments with which AOTAutograd's own functions use this back end."""
    return _aot_arguments(Settings.of(options, name=name))


def _aot_arguments(settings: Settings) -> dict[str, Any]:
    captures: dict[str, cuda_graphs.Capture | None] = {}

    def compiler(kind: str) -> Any:
        def compile_graph(module: GraphModule, examples: Any) -> CompiledGraph:
            donate_nothing()
            report = GraphReport(kind, name=settings.name)
            program = rewrite(module, report, settings)
            if settings.captures:
                captures[kind] = cuda_graphs.capture_for(module, kind, captures.get("forward"))
            mutated = aliasing.traced_mutations()
            aliasing.note_mutations(mutated)
            return CompiledGraph(program, report, mutated, captures.get(kind))

        return SerializableAOTDispatchCompiler(CompiledGraph, compile_graph)

    is_free = settings.chooses_products and not settings.simulates
    return {
        "fw_compiler": compiler("forward"),
        "bw_compiler": compiler("backward"),
        "inference_compiler": compiler("inference"),
        "decompositions": decompositions() | (short_attention.DECOMPOSITIONS if is_free else {}),
        "partition_fn": _part_forward_from_backward,
        "keep_inference_input_mutations": True,
    }


def _part_forward_from_backward(joint: GraphModule, inputs: Any, **details: Any) -> Any:
    # The subgraph of a higher-order op comes without inputs. It gets its keys when it is compiled.
    if inputs:
        draws.add_keys(joint.graph, is_joint=True)
    with draws.keeping_dead_draws(False):
        return min_cut_rematerialization_partition(joint, inputs, **details)
