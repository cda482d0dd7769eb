"""The optimiser on a CPU, through fused kernels."""

import torch

from tercet.model.kernels.cpu.passes import HoldingLinear, adam, squared_norm
from tercet.recipe.settings import FitSettings
from tercet.training.optimiser import BETAS, EPSILON, Optimiser
from tercet.training.weights import Weights


class CpuOptimiser(Optimiser):
    """With `alone`, nothing else reads the flat gradient, so a matrix's may stay as its product gave it."""

    def __init__(self, weights: Weights, settings: FitSettings, alone: bool) -> None:
        super().__init__(weights, settings)
        self.parts: list[tuple[slice, HoldingLinear | None]] = [
            (span, None) for group, span in weights.spans if not group.matrix
        ]
        for layer in weights.layers:
            assert isinstance(layer, HoldingLinear)
            layer.may_hold, start = alone, int(layer.weight.storage_offset())
            self.parts.append((slice(start, start + layer.weight.numel()), layer))
        self.groups = [next(group for group, span in weights.spans if part.start < span.stop) for part, _ in self.parts]

    @torch.no_grad()
    def step(self) -> None:
        weights, settings, steps = self.weights, self.settings, int(self.steps.add_(1))
        gradients = [layer.held if layer and layer.held is not None else weights.gradient[s] for s, layer in self.parts]
        norm = sum(map(squared_norm, gradients)) ** 0.5 if settings.clip else 0.0
        clip = 1.0 if norm <= settings.clip else settings.clip / norm
        for (span, layer), group, gradient in zip(self.parts, self.groups, gradients, strict=True):
            rate, decay = float(self.factor) * group.rate, settings.weight_decay * group.decays
            penalty, shrink = (0.0, 1 - rate * decay) if settings.optimizer == "adamw" else (decay, 1.0)
            step_size, correction = rate / (1 - BETAS[0] ** steps), (1 - BETAS[1] ** steps) ** -0.5
            buffers = weights.master[span], gradient, self.mean[span], self.square[span]
            adam(
                *buffers,
                layer.rounded if layer else None,
                clip,
                penalty,
                shrink,
                *BETAS,
                step_size,
                correction,
                EPSILON,
            )
        weights.changed()
