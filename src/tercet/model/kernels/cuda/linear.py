# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations as its own types.
"""Matrix products. cuBLAS does the arithmetic, and writes the weights' gradients straight into `.grad` in fp32."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from tercet.model.hardware import has_bf16, splits_fp32
from tercet.model.kernels.cuda import LAUNCH
from tercet.model.kernels.cuda.activation import add_rows
from tercet.model.kernels.linear import FastLinear, InPlaceLinear, gradient
from tercet.model.replay import aside

SPLIT = 1024


def multiply(layer: Any, x: Tensor, biased: bool = False) -> tuple[Tensor, Tensor]:
    """The layer's product, with its bias only if asked: else the next kernel adds it. And x again.

    Use that x as the residual, and nowhere else: the product's gradient is then added onto the residual's in place.
    """
    bias = layer.bias if biased else None
    if torch.is_grad_enabled():
        return _Product.apply(x, layer.weight, bias, layer)
    return _product(layer, x, bias), x


def _product(layer: FastLinear, x: Tensor, bias: Tensor | None) -> Tensor:
    if x.dtype != torch.float32 or not splits_fp32(x.device):
        return F.linear(x, layer.matrix(x.dtype), None if bias is None else bias.to(x.dtype))
    out = x.new_empty(len(x), layer.out_features)
    wide_product(out, split(x, 0), (split(layer.weight, 1) if layer.parts is None else layer.parts).T)
    return out if bias is None else out.add_(bias)


def keep_parts(network: torch.nn.Module) -> None:
    """Split the weights once for all. They must not change afterwards."""
    for layer in network.modules():
        if isinstance(layer, FastLinear) and splits_fp32(layer.weight.device):
            with torch.cuda.device_of(layer.weight):
                layer.parts = split(layer.weight.data, 1)


def wide_product(out: Tensor, a: Tensor, b: Tensor, add: bool = False) -> None:
    """An fp32 result from inputs of half precision."""
    if add:
        torch.addmm(out, a, b, out_dtype=torch.float32, out=out)
    else:
        torch.mm(a, b, out_dtype=torch.float32, out=out)


def split(x: Tensor, rest_at: int) -> Tensor:
    """fp32 [rows, width] to half precision [rows, 3 x width]: x rounded, twice, and what the rounding lost.

    With the rest first in one matrix and second in the other, their product lacks only the product of the two rests.
    That is close to fp32, and on a data centre's tensor cores it is several times as fast.
    """
    half = torch.bfloat16 if x.is_cuda and has_bf16(x.device) else torch.float16
    parts = x.new_empty(len(x), 3 * x.shape[1], dtype=half)
    _split[len(x), triton.cdiv(x.shape[1], SPLIT)](x.contiguous(), parts, x.shape[1], rest_at, SPLIT, **LAUNCH)
    return parts


@triton.jit(do_not_specialize=["rest_at"])
def _split(X, PARTS, width, rest_at, N: tl.constexpr):
    row, c = tl.program_id(0).to(tl.int64), tl.program_id(1) * N + tl.arange(0, N)
    x = tl.load(X + row * width + c, c < width, 0.0)
    rounded = x.to(PARTS.dtype.element_ty).to(tl.float32)
    for part in tl.static_range(3):
        tl.store(PARTS + (3 * row + part) * width + c, tl.where(rest_at == part, x - rounded, rounded), c < width)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: InPlaceLinear) -> tuple[Tensor, ...]:
        ctx.layer = layer
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x if weight.requires_grad else None)
        return _product(layer, x, bias), x

    @staticmethod
    def backward(ctx: Any, grad: Tensor, to_residual: Tensor | None) -> tuple[Tensor | None, None, None, None]:
        layer, (x,), grad = ctx.layer, ctx.saved_tensors, grad.contiguous()  # grad: [tokens, outputs]
        to_x, to_weight, to_bias, _ = ctx.needs_input_grad
        if to_weight or to_bias:
            with aside(grad, x):
                if to_weight:
                    wide_product(gradient(layer.weight), grad.T, x, add=not layer.take_stale())
                if to_bias:
                    add_rows(gradient(layer.bias), grad)
        if not to_x:
            return None, None, None, None
        matrix = layer.matrix(grad.dtype)
        return grad @ matrix if to_residual is None else to_residual.addmm_(grad, matrix), None, None, None
