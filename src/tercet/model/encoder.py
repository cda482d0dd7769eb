"""The packed encoder. Every layer sees real tokens only, and only attention knows about rows."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tercet.checkpoints.architecture import Architecture
from tercet.model.attention import Bias, attend
from tercet.model.dropout import add_dropped, dropped
from tercet.model.linear import Linear, Table
from tercet.model.packed import Packed
from tercet.model.positions import distance_bias, rotate

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
}
Rates = tuple[float, float]  # dropout on the layers' outputs, and on attention weights
Beside = Callable[[int, Tensor, Packed], Tensor]  # a task's own addition to a layer, from the layer's input


class Norm(nn.LayerNorm):
    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape.hidden, shape.eps, bias=shape.bias)

    def forward(self, x: Tensor) -> Tensor:
        # Only the CPU's kernel takes bf16 inputs with fp32 weights.
        return super().forward(x) if x.is_cpu else super().forward(x.float()).to(x.dtype)


class Layer(nn.Module):
    def __init__(self, shape: Architecture, depth: int) -> None:
        super().__init__()
        self.shape = shape
        self.rotary = shape.rotary[depth] if shape.rotary else None
        self.window = shape.windows[depth] if shape.windows else None
        # Under pre-norm, the embeddings' norm already serves the first layer.
        self.attention_norm = nn.Identity() if shape.pre_norm and depth == 0 else Norm(shape)
        self.qkv = Linear(shape.hidden, 3 * shape.hidden, shape.bias)
        self.mix = Linear(shape.hidden, shape.hidden, shape.bias)
        self.feed_norm = Norm(shape)
        self.up = Linear(shape.hidden, shape.inner * (2 if shape.gated else 1), shape.bias)
        self.down = Linear(shape.inner, shape.hidden, shape.bias)

    def forward(
        self, x: Tensor, batch: Packed, rates: Rates, bias: Bias | None, beside: Tensor | None, only: Tensor | None
    ) -> Tensor:
        """`only` names the tokens whose outputs are wanted; the others stop after attention."""
        shape, (dropout, attention_dropout) = self.shape, rates

        qkv = self.qkv(self.attention_norm(x) if shape.pre_norm else x).view(len(x), 3, shape.heads, -1)
        if self.rotary:
            qkv = rotate(qkv, batch, self.rotary)
        context = attend(qkv, batch, attention_dropout, self.window, bias)
        if only is not None:
            x, context, beside = x[only], context[only], None if beside is None else beside[only]
        x = add_dropped(x, self.mix(context), dropout)
        x = x if shape.pre_norm else self.attention_norm(x)

        fed = self.feed_forward(self.feed_norm(x) if shape.pre_norm else x)
        x = add_dropped(x if beside is None else x + beside, fed, dropout)
        return x if shape.pre_norm else self.feed_norm(x)

    def feed_forward(self, x: Tensor) -> Tensor:
        activate, inner = ACTIVATIONS[self.shape.activation], self.up(x)
        if self.shape.gated:
            inner, gate = inner.chunk(2, -1)
            return self.down(activate(inner) * gate)
        return self.down(activate(inner))


class Encoder(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, self.hidden = shape, shape.hidden
        self.words = Table(shape.vocabulary, shape.hidden)
        self.positions = None if shape.rotary else Table(shape.positions, shape.hidden)
        self.types = Table(shape.token_types, shape.hidden) if shape.token_types else None
        self.norm = Norm(shape)
        self.distances = (
            nn.Parameter(torch.empty(shape.relative_buckets, shape.heads)) if shape.relative_buckets else None
        )
        self.layers = nn.ModuleList(Layer(shape, depth) for depth in range(shape.layers))
        self.final_norm = Norm(shape) if shape.pre_norm else nn.Identity()
        self.set_dropout(None, None)

    def embed(self, batch: Packed) -> Tensor:
        """Each token's vector before the first layer, in fp32."""
        x = self.words(batch.ids)
        if self.positions:
            x = x + self.positions(batch.positions + self.shape.first_position)
        if self.types:
            x = x + self.types(batch.types.clamp(max=self.shape.token_types - 1))
        return dropped(self.norm(x), self.rates[0] if self.training else 0.0)

    def encode(self, x: Tensor, batch: Packed, beside: Beside | None = None, only: Tensor | None = None) -> Tensor:
        """Run the layers on embedded tokens. Gives every token's vector, or only those of the tokens named."""
        x, rates = x.to(batch.dtype), self.rates if self.training else (0.0, 0.0)
        bias = None if self.distances is None else distance_bias(self.distances, batch.dtype)
        for depth, layer in enumerate(self.layers):
            last = depth == len(self.layers) - 1
            x = layer(x, batch, rates, bias, beside(depth, x, batch) if beside else None, only if last else None)
        return self.final_norm(x).float()

    def set_dropout(self, dropout: float | None, attention_dropout: float | None) -> None:
        """None means the checkpoint's own rate."""
        self.rates = (
            self.shape.dropout if dropout is None else dropout,
            self.shape.attention_dropout if attention_dropout is None else attention_dropout,
        )
