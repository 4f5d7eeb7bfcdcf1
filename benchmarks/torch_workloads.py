"""The graphs of workloads/ as a PyTorch user would write them.

Each function has the name and the inputs of its file, and returns its outputs in their order.
Where PyTorch has a fused operator for the job, the function calls it. A graph that has no function
here gets one from its file, through torch_graph.py.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

Tensors = tuple[Tensor, ...]
aten = torch.ops.aten


def adamw(
    p: Tensor, g: Tensor, m: Tensor, v: Tensor, lr: float, correction1: float, correction2: float
) -> Tensors:
    m.lerp_(g, 0.1)
    v.mul_(0.999).addcmul_(g, g, value=0.001)
    denominator = (v / correction2).sqrt_().add_(1e-8)
    p.mul_(1 - lr * 0.01).addcdiv_(m, denominator, value=-lr / correction1)
    return p, m, v


def add_rms_norm(x: Tensor, residual: Tensor, w: Tensor) -> Tensors:
    h = x + residual
    return F.rms_norm(h, w.shape, w, 1e-6), h


def batch_norm_nchw(x: Tensor, w: Tensor, b: Tensor) -> Tensors:
    y, mu, rstd = aten.native_batch_norm(x, w.float(), b.float(), None, None, True, 0.0, 1e-5)
    return y.relu_(), mu, rstd


def batch_norm_nhwc(x: Tensor, w: Tensor, b: Tensor) -> Tensors:
    y, mu, rstd = batch_norm_nchw(x.permute(0, 3, 1, 2), w, b)
    return y.permute(0, 2, 3, 1), mu, rstd


def bias_gelu(x: Tensor, b: Tensor) -> Tensors:
    return (F.gelu(x + b, approximate="tanh"),)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensors:
    return (F.cross_entropy(logits.float(), target, reduction="none"),)


def dropout_add_layer_norm(x: Tensor, residual: Tensor, w: Tensor, b: Tensor) -> Tensors:
    dropped, keep = aten.native_dropout(x, 0.1, True)
    return F.layer_norm(dropped + residual, w.shape, w, b), keep


def embedding_layer_norm(
    table: Tensor, ids: Tensor, position: Tensor, w: Tensor, b: Tensor
) -> Tensors:
    return (F.layer_norm(F.embedding(ids, table) + position, w.shape, w, b),)


def group_norm_silu(x: Tensor, w: Tensor, b: Tensor, groups: int) -> Tensors:
    return (F.silu(F.group_norm(x, groups, w, b), inplace=True),)


def layer_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensors:
    return aten.native_layer_norm(x, w.shape, w.float(), b.float(), 1e-5)


def layer_norm_backward(dy: Tensor, x: Tensor, w: Tensor, mu: Tensor, rstd: Tensor) -> Tensors:
    wide = w.float()
    return aten.native_layer_norm_backward(dy, x, w.shape, mu, rstd, wide, wide, [True] * 3)


def masked_softmax(x: Tensor, mask: Tensor) -> Tensors:
    return (torch.where(mask, x * 0.125, -torch.inf).softmax(3),)


def nchw_to_nhwc(x: Tensor) -> Tensors:
    return (x.relu().permute(0, 2, 3, 1).contiguous(),)


def rms_norm_backward(dy: Tensor, x: Tensor, w: Tensor, rstd: Tensor) -> Tensors:
    g = dy.float()
    normed = x * rstd
    gw = g * w
    dx = (gw - normed * (gw * normed).mean(1, keepdim=True)) * rstd
    return dx.bfloat16(), (g * normed).sum(0).bfloat16()


def rope(q: Tensor, cosine: Tensor, sine: Tensor) -> Tensors:
    heads = q.permute(0, 2, 1, 3)
    low, high = heads.chunk(2, 3)
    y = heads * cosine + torch.cat([-high, low], 3) * sine
    return (y.to(torch.bfloat16, memory_format=torch.contiguous_format),)


def small_transpose(x: Tensor) -> Tensors:
    return (x.permute(0, 2, 3, 1).contiguous(),)


def softmax(x: Tensor) -> Tensors:
    return (x.softmax(1),)


def softmax_backward(dy: Tensor, y: Tensor) -> Tensors:
    return (aten._softmax_backward_data(dy, y, 1, y.dtype),)


softmax_wide = softmax


def sum_all(x: Tensor) -> Tensors:
    return (x.sum(),)


def sum_cols(x: Tensor) -> Tensors:
    return (x.sum(0),)


def sum_rows(x: Tensor) -> Tensors:
    return (x.sum(1),)


def swiglu(x: Tensor) -> Tensors:
    gate, up = x.chunk(2, 1)
    return (F.silu(gate).mul_(up),)


def transpose_add(a: Tensor, b: Tensor) -> Tensors:
    # The first operand decides the result's layout, which is to be row-major.
    return (b + a.t(),)
