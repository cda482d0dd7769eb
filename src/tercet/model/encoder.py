"""The packed encoder, in plain torch. Every layer sees real tokens only, and only attention knows about rows."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tercet.checkpoints.architecture import Architecture
from tercet.model.attention import Attention, DistanceBias
from tercet.model.layers import MLP, AddNorm, Dropout, Embedding, LayerNorm, Linear
from tercet.model.packed import Packed


class Layer(nn.Module):
    def __init__(self, config: Architecture, depth: int) -> None:
        super().__init__()
        self.pre_norm, norm = config.pre_norm, LayerNorm if config.pre_norm else AddNorm
        window = config.windows[depth] if config.windows else None
        rotary = config.rotary[depth] if config.rotary else None
        # Under pre-norm, the embeddings' norm already serves the first layer.
        self.attention_norm = nn.Identity() if config.pre_norm and depth == 0 else norm(config)
        self.qkv = Linear(config.hidden, 3 * config.hidden, config.bias)
        self.attention = Attention(config.heads, config.attention_dropout, window, rotary)
        self.out_proj = Linear(config.hidden, config.hidden, config.bias)
        self.mlp_norm = norm(config)
        self.mlp = MLP(config)
        if config.pre_norm:
            self.dropout = Dropout(config.dropout)

    def forward(
        self, x: Tensor, batch: Packed, bias: DistanceBias | None, adapted: Tensor | None, only: Tensor | None
    ) -> Tensor:
        """[tokens, hidden], as is the adapter's output. Tokens that `only` does not name stop after attention."""
        context = self.attention(self.qkv(self.attention_norm(x) if self.pre_norm else x), batch, bias)
        if only is not None:
            x, context, adapted = x[only], context[only], None if adapted is None else adapted[only]
        if self.pre_norm:
            x = self.dropout(self.out_proj(context), residual=x)
            return self.dropout(self.mlp(self.mlp_norm(x)), residual=x if adapted is None else x + adapted)
        x = self.attention_norm(self.out_proj(context), residual=x)
        return self.mlp_norm(self.mlp(x), residual=x if adapted is None else x + adapted)


class ProjectedAttention(nn.Module):
    """An adapter (Stickland and Murray, 2019): a task's own small attention beside each shared layer."""

    def __init__(self, config: Architecture, width: int) -> None:
        super().__init__()
        self.down, self.up = Linear(config.hidden, width), Linear(width, config.hidden)  # shared by all layers
        self.qkv = nn.ModuleList(Linear(width, 3 * width) for _ in range(config.layers))
        self.attention = Attention(config.heads)

    def initialise(self) -> None:
        for name, parameter in self.named_parameters():
            # A zero way back up means that training starts from the checkpoint's own function.
            zero = name.endswith("bias") or name == "up.weight"
            nn.init.zeros_(parameter) if zero else nn.init.normal_(parameter, std=0.02)

    def forward(self, depth: int, x: Tensor, batch: Packed) -> Tensor:
        return F.gelu(self.up(self.attention(self.qkv[depth](self.down(x)), batch)))


class Encoder(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.config, self.hidden, width = config, config.hidden, config.embedding
        self.words = Embedding(config.vocabulary, width)
        self.positions = None if config.rotary else Embedding(config.positions, width)
        self.types = Embedding(config.token_types, width) if config.token_types else None
        self.norm, self.dropout = LayerNorm(config, width), Dropout(config.dropout)
        self.projection = Linear(width, config.hidden) if config.projected else nn.Identity()
        buckets = config.relative_buckets
        self.distances = nn.Parameter(torch.empty(buckets, config.heads)) if buckets else None
        self.layers = nn.ModuleList(Layer(config, depth) for depth in range(config.distinct_layers))
        self.final_norm = LayerNorm(config) if config.pre_norm else nn.Identity()

    def embed(self, batch: Packed) -> Tensor:
        """[tokens, embedding], in fp32."""
        x = self.words(batch.ids)
        if self.positions:
            x = x + self.positions(batch.positions + self.config.first_position)
        if self.types:
            x = x + self.types(batch.types.clamp(max=self.config.token_types - 1))
        return self.dropout(self.norm(x))

    def encode(self, x: Tensor, batch: Packed, adapter: nn.Module | None = None, only: Tensor | None = None) -> Tensor:
        """[tokens, embedding] to [tokens, hidden] in fp32, or to the vectors of the tokens that `only` names."""
        if not batch.layers_done:
            x = self.projection(x.to(batch.dtype))
        x = self._through(range(batch.layers_done, self.config.layers), x, batch, adapter, only)
        return self.final_norm(x).float()

    def lower(self, batch: Packed, layers: int) -> Tensor:
        """[tokens, hidden] after so many layers. `encode` goes on from there if the batch has that `layers_done`."""
        return self._through(range(layers), self.projection(self.embed(batch).to(batch.dtype)), batch, None, None)

    def _through(
        self, depths: range, x: Tensor, batch: Packed, adapter: nn.Module | None, only: Tensor | None
    ) -> Tensor:
        bias = None if self.distances is None else DistanceBias(self.distances, batch.dtype)
        for depth in depths:
            layer = self.layers[depth % len(self.layers)]
            adapted = adapter(depth, x, batch) if adapter else None
            x = layer(x, batch, bias, adapted, only if depth == depths[-1] else None)
        return x

    def set_dropout(self, dropout: float | None, attention_dropout: float | None) -> None:
        """None means the checkpoint's own rate."""
        for module in self.modules():
            if isinstance(module, Dropout):
                module.p = self.config.dropout if dropout is None else dropout
            elif isinstance(module, Attention):
                module.p = self.config.attention_dropout if attention_dropout is None else attention_dropout
