"""Projected attention layers (Stickland and Murray, 2019): a task's own small attention beside each shared layer."""

import torch.nn.functional as F
from torch import Tensor, nn

from tercet.checkpoints.architecture import Architecture
from tercet.model.attention import attend
from tercet.model.linear import Linear
from tercet.model.packed import Packed


class ProjectedAttention(nn.Module):
    def __init__(self, shape: Architecture, width: int) -> None:
        super().__init__()
        self.heads = shape.heads
        self.down, self.up = Linear(shape.hidden, width), Linear(width, shape.hidden)  # shared by all layers
        self.qkv = nn.ModuleList(Linear(width, 3 * width) for _ in range(shape.layers))

    def initialise(self) -> None:
        for name, parameter in self.named_parameters():
            # A zero way back up means that training starts from the checkpoint's own function.
            zero = name.endswith("bias") or name == "up.weight"
            nn.init.zeros_(parameter) if zero else nn.init.normal_(parameter, std=0.02)

    def forward(self, depth: int, x: Tensor, batch: Packed) -> Tensor:
        qkv = self.qkv[depth](self.down(x)).view(len(x), 3, self.heads, -1)
        return F.gelu(self.up(attend(qkv, batch, 0.0)))
