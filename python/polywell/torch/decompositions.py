"""The ATen ops that are brought down to those with a rule, mostly by PyTorch's decompositions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from polywell.torch.lowering import KEYED
from polywell.torch.lowering.eager_strides import WITH_EAGER_STRIDES
from polywell.torch.rules import RULES, aten, prims

_DECOMPOSED = """
    native_layer_norm native_layer_norm_backward native_group_norm_backward
    native_batch_norm native_batch_norm_backward _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training
    _batch_norm_with_update _batch_norm_with_update_functional _batch_norm_no_update
    batch_norm_backward cudnn_batch_norm cudnn_batch_norm_backward
    _fused_rms_norm _fused_rms_norm_backward linalg_vector_norm norm nansum count_nonzero aminmax
    _softmax_backward_data _log_softmax_backward_data _safe_softmax native_dropout_backward
    nll_loss_forward nll_loss_backward nll_loss2d_forward nll_loss2d_backward
    mse_loss mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss
    huber_loss_backward binary_cross_entropy binary_cross_entropy_backward
    binary_cross_entropy_with_logits soft_margin_loss soft_margin_loss_backward
    elu elu_backward leaky_relu leaky_relu_backward hardtanh hardtanh_backward hardsigmoid
    hardsigmoid_backward hardswish_backward softplus softplus_backward mish_backward glu
    glu_backward log_sigmoid_forward log_sigmoid_backward _prelu_kernel _prelu_kernel_backward
    softshrink hardshrink celu threshold masked_fill rsub heaviside
    slice_backward select_backward pixel_shuffle pixel_unshuffle channel_shuffle rot90
    alias_copy expand_copy narrow_copy permute_copy squeeze_copy t_copy transpose_copy unbind_copy
    unsqueeze_copy view_copy split_with_sizes_copy _unsafe_masked_index dist addr linalg_cross
    trace diag_embed diagonal_backward unfold_backward col2im
    _unsafe_masked_index_put_accumulate upsample_linear1d upsample_bilinear2d upsample_trilinear3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    block_diag _chunk_cat renorm affine_grid_generator softshrink_backward
    _weight_norm_interface
""".split()


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    named = {getattr(aten, name) for name in _DECOMPOSED if hasattr(aten, name)}
    theirs = {
        op: decompose
        for op, decompose in torch._decomp.decomposition_table.items()
        if isinstance(op, OpOverload)
        and op not in RULES
        and op not in KEYED
        and (op.overloadpacket in named or _is_composite_pointwise(op))
    }
    return theirs | _of_lists() | WITH_EAGER_STRIDES


def _of_lists() -> dict[Any, Callable[..., Any]]:
    def norms(tensors: list[torch.Tensor], order: Any = 2, dtype: Any = None) -> list[torch.Tensor]:
        return [torch.linalg.vector_norm(x, order, dtype=dtype) for x in tensors]

    def sums_of_powers(
        tensors: list[torch.Tensor], order: Any = 2, dtype: Any = None
    ) -> list[torch.Tensor]:
        return [_sum_of_powers(x.to(dtype or x.dtype), order) for x in tensors]

    named = {"_foreach_norm": norms, "_foreach_powsum": sums_of_powers}
    return {getattr(aten, name).Scalar: each for name, each in named.items() if hasattr(aten, name)}


def _sum_of_powers(x: torch.Tensor, order: Any) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32)).abs().pow(order).sum().to(x.dtype)


def _is_composite_pointwise(op: OpOverload) -> bool:
    """A decomposition into a primitive of the same name would gain nothing."""
    name = op.overloadpacket.__name__
    return (
        torch.Tag.pointwise in op.tags
        and not op._schema.is_mutable
        and not hasattr(prims, name.removeprefix("special_"))
    )
