"""The layers that hold most of the weights: faster products, and gradients written straight into `.grad`."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tercet.model.hardware import has_blocked_products, prefers_onednn
from tercet.model.layers import Embedding, Linear

LEAST_BLOCKED = 128 * 128  # weights. With fewer, oneDNN spends longer building its kernels than it saves
USUAL_TOKENS = 1024  # in a batch to predict, which oneDNN takes as a hint


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, by the fastest route for this hardware."""
    if x.is_cpu and x.dtype == torch.float32 and prefers_onednn():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def gradient(parameter: Tensor) -> Tensor:
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad


class FastLinear(Linear):
    rounded: Tensor | None = None
    blocked: Tensor | None = None  # the weight in oneDNN's own layout
    parts: Tensor | None = None  # the weight as `cuda/linear.py` splits it

    def use_copy(self, rounded: Tensor) -> None:
        """Compute with this copy of the weight. Whoever changes the weight keeps the copy current."""
        self.rounded = rounded

    def weight_changed(self) -> None:
        """Forget what was worked out from the weight on first use."""
        vars(self)["blocked"] = None  # ten times as fast as a module's own way

    def release(self) -> None:
        self.rounded = self.parts = None
        self.weight_changed()

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if torch.is_grad_enabled() else self.predict(x)

    def predict(self, x: Tensor) -> Tensor:
        """With no gradient, the same weight serves many products, so it pays to lay it out for them once."""
        if not (
            x.is_cpu and x.dtype == torch.float32 and self.weight.numel() >= LEAST_BLOCKED and has_blocked_products()
        ):
            return self.compute(x)
        return torch.ops.mkldnn._linear_pointwise(x, self.blocked_weight(), self.bias, "none", [], "")

    def blocked_weight(self) -> Tensor:
        if self.blocked is None:
            self.blocked = torch.ops.mkldnn._reorder_linear_weight(self.weight, USUAL_TOKENS)
        return self.blocked

    def matrix(self, dtype: torch.dtype) -> Tensor:
        return self.rounded if self.rounded is not None and dtype == self.rounded.dtype else self.weight.to(dtype)

    def compute(self, x: Tensor) -> Tensor:
        return product(x, self.matrix(x.dtype), None if self.bias is None else self.bias.to(x.dtype))


class InPlaceLinear(FastLinear):
    _stale = False  # the weight's gradient is the last step's

    def forward(self, x: Tensor) -> Tensor:
        return _Product.apply(x, self.weight, self.bias, self) if torch.is_grad_enabled() else self.predict(x)

    def clear_gradient(self) -> None:
        """The next gradient overwrites the last, which saves zeroing it and reading it."""
        self._stale = True

    def add_gradient(self, change: Tensor) -> None:
        gradient(self.weight).copy_(change) if self.take_stale() else gradient(self.weight).add_(change)

    def take_stale(self) -> bool:
        """Whether the gradient must be overwritten, which the caller then does."""
        stale, self._stale = self._stale, False
        return stale

    def settle_gradient(self) -> None:
        """Zero the gradient if none has come since it was cleared."""
        if self._stale:
            gradient(self.weight).zero_()
            self._stale = False


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: InPlaceLinear) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(x if weight.requires_grad else None)
        return layer.compute(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, None, None]:
        layer, (x,), grad = ctx.layer, ctx.saved_tensors, grad.contiguous()  # grad: [tokens, outputs]
        to_x, to_weight, to_bias, _ = ctx.needs_input_grad
        if to_weight:
            layer.add_gradient(product(grad.T, x.T))
        if to_bias:
            gradient(layer.bias).add_(grad.sum(0))
        return product(grad, layer.matrix(grad.dtype).T) if to_x else None, None, None, None


class InPlaceEmbedding(Embedding):
    """It can be narrowed to the rows in use, which then alone have a gradient and are updated."""

    whole: Tensor | None = None

    def narrow(self, ids: list[np.ndarray]) -> None:
        seen = np.zeros(self.num_embeddings, bool)
        for part in ids:
            for start in range(0, len(part), 1 << 22):  # indexing copies its index at 64 bits
                seen[part[start : start + (1 << 22)]] = True
        used = torch.from_numpy(np.flatnonzero(seen))
        self.whole, self.used = self.weight.data, used.to(self.weight.device)
        self.slots = torch.full((len(self.whole),), -1, device=self.whole.device)
        self.slots[self.used] = torch.arange(len(used), device=self.whole.device)
        self.weight = nn.Parameter(self.whole[self.used])

    def release(self) -> None:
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
