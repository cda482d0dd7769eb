"""The trainable weights and their gradient, each as one flat buffer, so that a step touches memory few times."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn

from tercet.model.kernels.linear import InPlaceLinear
from tercet.recipe.settings import FitSettings

ALIGN = 64  # elements: keeps every tensor on a boundary that vector kernels like


@dataclass(frozen=True, order=True)
class ParameterGroup:
    """How the optimiser treats a tensor. Tensors of one role lie together, and those that tasks share come first."""

    own: bool  # belongs to one task
    rate: float
    matrix: bool  # a Linear's weight: it has a rounded copy, and its gradient is overwritten rather than zeroed
    decays: bool


def group_parameters(module: nn.Module, settings: FitSettings) -> dict[nn.Parameter, ParameterGroup]:
    """Each trainable tensor's peak rate, with layer-wise decay (Sun et al., 2019), and whether its weights decay."""
    assert settings.learning_rate and settings.head_learning_rate
    depths = {name: _depth(name) for name, _ in module.named_parameters()}
    top = max(depths.values())
    matrices = {m.weight for m in module.modules() if isinstance(m, InPlaceLinear)}
    # Embeddings do not decay, so that a token outside the training data stays as published with no work at all.
    embeddings = {m.weight for m in module.modules() if isinstance(m, nn.Embedding)}
    found = {}
    for name, parameter in module.named_parameters():
        if not parameter.requires_grad:
            continue
        rate = settings.head_learning_rate if name.startswith("heads.") else settings.learning_rate
        if name.startswith("encoder.") and "final_norm" not in name:
            rate *= settings.layer_decay ** (top - depths[name])
        own = name.startswith(("heads.", "adapters."))
        found[parameter] = ParameterGroup(
            own, rate, parameter in matrices, parameter.ndim > 1 and parameter not in embeddings
        )
    return found


def _depth(name: str) -> int:
    """0 for the embeddings, and from 1 for the layers."""
    number = re.match(r"encoder\..*?layer\w*\.(\d+)\.", name)
    return int(number[1]) + 1 if number else 0


class Weights:
    def __init__(self, module: nn.Module, groups: dict[nn.Parameter, ParameterGroup], dtype: torch.dtype) -> None:
        parameters = sorted(groups, key=groups.__getitem__)
        sizes = [-(-parameter.numel() // ALIGN) * ALIGN for parameter in parameters]
        self.master = torch.zeros(sum(sizes), device=parameters[0].device)
        # NumPy's zeros take no memory until they are written, and on a CPU most may never be.
        lazy = self.master.is_cpu
        self.gradient = torch.from_numpy(np.zeros(sum(sizes), np.float32)) if lazy else torch.zeros_like(self.master)
        self.rounded = None if dtype == torch.float32 else torch.empty_like(self.master, dtype=dtype)
        self._linears = [layer for layer in module.modules() if isinstance(layer, InPlaceLinear)]
        self.layers = [layer for layer in self._linears if layer.weight in groups]
        layer_of = {layer.weight: layer for layer in self.layers}

        self.spans: list[tuple[ParameterGroup, slice]] = []
        end = 0
        for group, members in groupby(zip(parameters, sizes, strict=True), lambda pair: groups[pair[0]]):
            start = end
            for parameter, size in members:
                place = slice(end, end + parameter.numel())
                parameter.data = self.master[place].view_as(parameter).copy_(parameter.data)
                parameter.grad = self.gradient[place].view_as(parameter)
                if group.matrix and self.rounded is not None:
                    layer_of[parameter].use_copy(self.rounded[place].view_as(parameter))
                end += size
            self.spans.append((group, slice(start, end)))
        self.shared = max((span.stop for group, span in self.spans if not group.own), default=0)
        self._summed = [self.gradient[span] for group, span in self.spans if not group.matrix]
        self.load(self.master)

    def changed(self) -> None:
        """Tell the layers that the weights have moved. Frozen ones too, so that a resumed run rounds them alike."""
        for layer in self._linears:
            layer.weight_changed()

    def load(self, values: Tensor) -> None:
        self.master.copy_(values)
        self.changed()
        for group, span in self.spans:
            if group.matrix and self.rounded is not None:
                self.rounded[span] = self.master[span]

    def clear_gradient(self) -> None:
        """Begin a new sum of gradients. Call `settle_gradient` before reading it."""
        torch._foreach_zero_(self._summed)
        for layer in self.layers:
            layer.clear_gradient()

    def settle_gradient(self) -> None:
        for layer in self.layers:
            layer.settle_gradient()

    @property
    def stale(self) -> tuple[bool, ...]:
        """Which matrices' gradients the next pass overwrites. A replayed pass can neither look at this nor set it."""
        return tuple(layer._stale for layer in self.layers)

    @stale.setter
    def stale(self, flags: tuple[bool, ...]) -> None:
        for layer, flag in zip(self.layers, flags, strict=True):
            vars(layer)["_stale"] = flag  # ten times as fast as a module's own way, and each pass does it
