"""The trainable weights and their gradient, each as one flat buffer, so that a step touches memory few times."""

from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor, nn

from tercet.model.linear import Linear

ALIGN = 64  # elements: keeps every tensor on a boundary that vector kernels like


@dataclass(frozen=True, order=True)
class Role:
    """How the optimiser treats a tensor. Tensors of one role lie together, and those that tasks share come first."""

    own: bool  # belongs to one task
    rate: float
    matrix: bool  # a Linear's weight: it has a rounded copy, and its gradient is overwritten rather than zeroed
    decays: bool


class Weights:
    def __init__(self, module: nn.Module, roles: dict[nn.Parameter, Role], dtype: torch.dtype) -> None:
        parameters = sorted(roles, key=roles.__getitem__)
        sizes = [-(-parameter.numel() // ALIGN) * ALIGN for parameter in parameters]
        self.master = torch.zeros(sum(sizes), device=parameters[0].device)
        self.gradient = torch.zeros_like(self.master)
        self.rounded = None if dtype == torch.float32 else torch.empty_like(self.master, dtype=dtype)
        self.layers = [m for m in module.modules() if isinstance(m, Linear) and m.weight in roles]
        layer_of = {layer.weight: layer for layer in self.layers}

        self.spans: list[tuple[Role, slice]] = []
        end = 0
        for role, members in groupby(zip(parameters, sizes, strict=True), lambda pair: roles[pair[0]]):
            start = end
            for parameter, size in members:
                place = slice(end, end + parameter.numel())
                parameter.data = self.master[place].view_as(parameter).copy_(parameter.data)
                parameter.grad = self.gradient[place].view_as(parameter)
                if role.matrix and self.rounded is not None:
                    layer_of[parameter].rounded = self.rounded[place].view_as(parameter)
                end += size
            self.spans.append((role, slice(start, end)))
        self.shared = max((span.stop for role, span in self.spans if not role.own), default=0)
        self.load(self.master)

    def load(self, values: Tensor) -> None:
        self.master.copy_(values)
        for role, span in self.spans:
            if role.matrix and self.rounded is not None:
                self.rounded[span] = self.master[span]

    def clear_gradient(self) -> None:
        """Begin a new sum of gradients. Call `settle_gradient` before reading it."""
        if not self.gradient.is_cpu:  # a replayed graph cannot look at a flag
            self.gradient.zero_()
            return
        for role, span in self.spans:
            if not role.matrix:
                self.gradient[span].zero_()
        for layer in self.layers:
            layer.stale = True

    def settle_gradient(self) -> None:
        for layer in self.layers:
            if layer.stale and layer.weight.grad is not None:
                layer.weight.grad.zero_()
            layer.stale = False

    def release(self, module: nn.Module) -> None:
        """Let go of the gradient and the rounded copy. The module keeps its weights."""
        module.zero_grad(set_to_none=True)
        for layer in self.layers:
            layer.rounded = None
