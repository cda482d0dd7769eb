"""A layer for one row on a CPU.

The weights stream through the caches and push all else out, so each line of Python between two products runs cold.
Calling the layer's ten modules then costs a fifth of its time, and this layer calls their operators itself.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tercet.checkpoints.architecture import Architecture
from tercet.model.attention import DistanceBias
from tercet.model.encoder import Layer
from tercet.model.hardware import has_blocked_products
from tercet.model.kernels.attention import attend_as_one
from tercet.model.kernels.linear import LEAST_BLOCKED, FastLinear
from tercet.model.layers import ACTIVATIONS
from tercet.model.packed import Packed

Step = Callable[[Tensor], Tensor]


class Steps(NamedTuple):
    qkv: Step
    out_proj: Step
    attention_norm: Step
    up: Step
    activate: Step
    down: Step
    mlp_norm: Step
    heads: int


def suits_few_tokens(config: Architecture | None) -> bool:
    """Whether the layers are BERT's, and wide enough for oneDNN's products."""
    if config is None or config.pre_norm or config.gated or config.rotary or config.windows:
        return False
    return config.hidden**2 >= LEAST_BLOCKED and has_blocked_products()


class FewTokensLayer(Layer):
    """For prediction in fp32, with weights that no longer change."""

    def forward(
        self, x: Tensor, batch: Packed, bias: DistanceBias | None, adapted: Tensor | None, only: Tensor | None
    ) -> Tensor:
        if not batch.has_few_tokens or adapted is not None or torch.is_grad_enabled():
            return super().forward(x, batch, bias, adapted, only)
        steps = self.steps
        context = attend_as_one(steps.qkv(x), steps.heads, batch, bias)
        if only is not None:
            x = x[only]
            context = context[only]
        x = steps.attention_norm(steps.out_proj(context).add_(x))
        return steps.mlp_norm(steps.down(steps.activate(steps.up(x))).add_(x))

    @cached_property
    def steps(self) -> Steps:
        return Steps(
            _product(self.qkv),
            _product(self.out_proj),
            _norm(self.attention_norm),
            _product(self.mlp.up),
            ACTIVATIONS[self.mlp.activation],
            _product(self.mlp.down),
            _norm(self.mlp_norm),
            self.attention.heads,
        )


def _product(layer: nn.Module) -> Step:
    assert isinstance(layer, FastLinear)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    weight = layer.blocked_weight()
    bias = layer.bias
    return lambda x: multiply(x, weight, bias, "none", [], "")


def _norm(layer: nn.Module) -> Step:
    assert isinstance(layer, nn.LayerNorm)
    settings = (layer.normalized_shape, layer.weight, layer.bias, layer.eps)
    return lambda x: torch.layer_norm(x, *settings)
