"""A layer of the encoder, as four products with one fused kernel after each."""

import torch
from torch import Tensor

from tercet.model.attention import DistanceBias
from tercet.model.encoder import Layer
from tercet.model.kernels.cuda.activation import activate
from tercet.model.kernels.cuda.linear import multiply
from tercet.model.kernels.cuda.norm import normalise
from tercet.model.layers import LayerNorm
from tercet.model.packed import Packed


class FusedLayer(Layer):
    def forward(
        self, x: Tensor, batch: Packed, bias: DistanceBias | None, adapted: Tensor | None, only: Tensor | None
    ) -> Tensor:
        if not batch.fused:
            return super().forward(x, batch, bias, adapted, only)
        with torch.cuda.device_of(x):  # Triton launches on the current device
            if self.pre_norm:
                norm = self.attention_norm  # the first layer has none
                qkv, _ = multiply(
                    self.qkv, normalise(norm, x, batch) if isinstance(norm, LayerNorm) else x, biased=True
                )
            else:
                qkv, x = multiply(self.qkv, x, biased=True)
            context = self.attention(qkv, batch, bias)
            if only is not None:
                x, context = x.index_select(0, only), context.index_select(0, only)
                adapted = None if adapted is None else adapted.index_select(0, only)
            return (self._norm_first if self.pre_norm else self._norm_last)(x, context, batch, adapted)

    def _norm_last(self, x: Tensor, context: Tensor, batch: Packed, adapted: Tensor | None) -> Tensor:
        assert isinstance(self.attention_norm, LayerNorm)
        x = normalise(self.attention_norm, multiply(self.out_proj, context)[0], batch, self.out_proj.bias, x)
        inner, residual = multiply(self.mlp.up, x)
        out, _ = multiply(self.mlp.down, activate(self.mlp, inner))
        return normalise(self.mlp_norm, out, batch, self.mlp.down.bias, residual if adapted is None else x + adapted)

    def _norm_first(self, x: Tensor, context: Tensor, batch: Packed, adapted: Tensor | None) -> Tensor:
        x = self.dropout(multiply(self.out_proj, context, biased=True)[0], residual=x)
        inner, _ = multiply(self.mlp.up, normalise(self.mlp_norm, x, batch))
        out, _ = multiply(self.mlp.down, activate(self.mlp, inner), biased=True)
        return self.dropout(out, residual=x if adapted is None else x + adapted)
