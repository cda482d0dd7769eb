"""Torch's layers, with fp32 weights that compute in the precision of their input. Each is a place for a kernel."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from tercet.checkpoints.architecture import Architecture

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
}


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """The weights come from a checkpoint, and drawing them first would take longer than loading them."""

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x.dtype), None if self.bias is None else self.bias.to(x.dtype))


class Embedding(nn.Embedding):
    def reset_parameters(self) -> None:
        """As for `Linear`."""


class Dropout(nn.Dropout):
    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return super().forward(x) if residual is None else residual + super().forward(x)


class LayerNorm(nn.LayerNorm):
    def __init__(self, config: Architecture, width: int | None = None) -> None:
        super().__init__(width or config.hidden, config.eps, bias=config.bias)

    def forward(self, x: Tensor) -> Tensor:
        # Only the CPU's kernel takes bf16 inputs with fp32 weights.
        return super().forward(x) if x.is_cpu else super().forward(x.float()).to(x.dtype)


class AddNorm(LayerNorm):
    """norm(residual + dropout(x))"""

    def __init__(self, config: Architecture) -> None:
        super().__init__(config)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(self.dropout(x, residual))


class MLP(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.activation, self.gated = config.activation, config.gated
        self.up = Linear(config.hidden, config.inner * (2 if config.gated else 1), config.bias)
        self.down = Linear(config.inner, config.hidden, config.bias)

    def forward(self, x: Tensor) -> Tensor:
        activate = ACTIVATIONS[self.activation]
        if self.gated:
            inner, gate = self.up(x).chunk(2, -1)  # each [tokens, inner]
            return self.down(activate(inner) * gate)
        return self.down(activate(self.up(x)))
