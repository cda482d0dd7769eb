"""Layers that hold most of the weights. Their gradients are written straight into `.grad`, with no copy between."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tercet.model.hardware import prefers_onednn


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, by the fastest route for this hardware."""
    if x.is_cpu and x.dtype == torch.float32 and prefers_onednn():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def gradient(parameter: Tensor) -> Tensor:
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad


class Linear(nn.Module):
    """A linear layer with fp32 weights that computes in the precision of its input."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        self.rounded: Tensor | None = None  # the weights in bf16, kept current by whoever changes them
        self.stale = False  # the gradient is last step's: overwrite it, which saves zeroing and reading it

    def forward(self, x: Tensor) -> Tensor:
        return _Product.apply(x, self.weight, self) if torch.is_grad_enabled() else self.compute(x)

    def matrix(self, dtype: torch.dtype) -> Tensor:
        return self.rounded if self.rounded is not None and self.rounded.dtype == dtype else self.weight.to(dtype)

    def compute(self, x: Tensor) -> Tensor:
        return product(x, self.matrix(x.dtype), None if self.bias is None else self.bias.to(x.dtype))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, layer: Linear) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(x if weight.requires_grad else None)
        return layer.compute(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, None]:
        layer, (x,), grad = ctx.layer, ctx.saved_tensors, grad.contiguous()
        if x is not None:
            change, total = product(grad.T, x.T), gradient(layer.weight)
            total.copy_(change) if layer.stale else total.add_(change)
            layer.stale = False
            if layer.bias is not None:
                gradient(layer.bias).add_(grad.sum(0))
        return product(grad, layer.matrix(grad.dtype).T) if ctx.needs_input_grad[0] else None, None, None


class Table(nn.Module):
    """An embedding table. It can be narrowed to the rows in use, which then alone have a gradient and are updated."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(rows, width))
        self.whole: Tensor | None = None

    def narrow(self, used: Tensor) -> None:
        self.whole, self.used = self.weight.data, used.to(self.weight.device)
        self.slots = torch.full((len(self.whole),), -1, device=self.whole.device)
        self.slots[self.used] = torch.arange(len(used), device=self.whole.device)
        self.weight = nn.Parameter(self.whole[self.used])

    def widen(self) -> None:
        if self.whole is not None:
            self.weight = nn.Parameter(self.whole.index_copy_(0, self.used, self.weight.data))
            self.whole = None

    def forward(self, ids: Tensor) -> Tensor:
        if self.whole is None:
            return _Lookup.apply(self.weight, ids)
        slots = self.slots[ids]
        found = _Lookup.apply(self.weight, slots.clamp(min=0))
        # Training rows hold only tokens in use; dev rows may hold any.
        return found if self.training else torch.where(slots[:, None] >= 0, found, self.whole[ids])


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, ids: Tensor) -> Tensor:
        ctx.weight, ctx.ids = weight, ids
        return weight.index_select(0, ids)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None]:
        gradient(ctx.weight).index_add_(0, ctx.ids, grad)
        return None, None
