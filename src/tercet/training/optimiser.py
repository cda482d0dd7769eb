"""Adam and AdamW on the flat buffers: clip, update and round, with torch's fused kernels."""

from functools import cached_property

import torch
from torch import Tensor

from tercet.recipe.settings import FitSettings
from tercet.training.weights import ParameterGroup, Weights

BETAS, EPSILON = (0.9, 0.999), 1e-8
# On a CPU, a piece this long is still in the cache when its rounded copy is made.
CPU_PIECE = 1 << 19
# The loss scale of fp16 is halved after an overflow, and otherwise doubles over 500 steps.
FIRST_SCALE, LARGEST_SCALE, GROWTH = 4096.0, 65536.0, 2 ** (1 / 500)


def rate_factor(step: int, steps: int, settings: FitSettings) -> float:
    """The share of the peak rate at a step, counted from 0. No step is wasted at a rate of zero."""
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    return (steps - step) / (steps - warmup) if settings.decay == "linear" else 1.0


class Optimiser:
    """It calls the kernels itself: `torch.optim` would import the compiler, which takes seconds, and cannot round."""

    def __init__(self, weights: Weights, settings: FitSettings) -> None:
        self.weights, self.settings = weights, settings
        self.mean, self.square = torch.zeros_like(weights.master), torch.zeros_like(weights.master)
        # Held in tensors, so that a replayed graph sees their new values.
        self.steps, self.factor = weights.master.new_zeros(()), weights.master.new_zeros(())
        self.scale, self.overflow = weights.master.new_full((), FIRST_SCALE), weights.master.new_zeros(())
        # Small gradients would vanish in fp16, so the whole gradient is computed this many times too large.
        self.loss_scale = self.scale if weights.rounded is not None and weights.rounded.dtype == torch.half else None
        self.kernel = torch._fused_adamw_ if settings.optimizer == "adamw" else torch._fused_adam_

    @cached_property
    def pieces(self) -> list[tuple[ParameterGroup, tuple[Tensor, ...]]]:
        weights, pieces = self.weights, []
        for group, span in weights.spans:
            size = CPU_PIECE if weights.master.is_cpu else span.stop - span.start
            buffers = [weights.master, weights.gradient, self.mean, self.square]
            buffers += [weights.rounded] if group.matrix and weights.rounded is not None else []
            pieces += [(group, piece) for piece in zip(*(b[span].split(size) for b in buffers), strict=True)]
        return pieces

    def set_rate(self, factor: float) -> None:
        self.factor.fill_(factor)

    @torch.no_grad()
    def step(self) -> None:
        excess = self._excess() if self.loss_scale is None else self._scaled_excess()
        self.steps += 1 - self.overflow
        for group, piece in self.pieces:
            self.update(group, excess, *piece)

    def update(self, group: ParameterGroup, excess: Tensor | None, master: Tensor, *buffers: Tensor) -> None:
        """Clip, update and round one piece of the buffers: all that a fused kernel has to replace."""
        gradient, mean, square, *rounded = buffers
        self.kernel(
            [master], [gradient], [mean], [square], [], [self.steps],
            lr=self.factor * group.rate, beta1=BETAS[0], beta2=BETAS[1], eps=EPSILON,
            weight_decay=self.settings.weight_decay * group.decays, amsgrad=False, maximize=False, grad_scale=excess,
            found_inf=None if self.loss_scale is None else self.overflow,
        )  # fmt: skip
        for copy in rounded:
            copy.copy_(master)

    def _excess(self) -> Tensor | None:
        """What to divide the gradient by to clip it. The kernel does so on its way."""
        if not self.settings.clip:
            return None
        gradient = self.weights.gradient
        excess = (gradient.dot(gradient).sqrt() / self.settings.clip).clamp(min=1)
        if gradient.is_mps:  # whose kernel takes no scale
            gradient.div_(excess)
            return None
        return None if gradient.is_cpu and excess == 1 else excess

    def _scaled_excess(self) -> Tensor:
        """The same under a loss scale. A step that overflows is skipped, unless the scale cannot be the cause."""
        norm = self.weights.gradient.dot(self.weights.gradient).sqrt()
        excess = self.scale.maximum(norm / self.settings.clip) if self.settings.clip else self.scale.clone()
        self.overflow.copy_(~norm.isfinite() & (self.scale > 1))
        self.scale.mul_(torch.where(norm.isfinite(), GROWTH, 0.5)).clamp_(1, LARGEST_SCALE)
        return excess

    def state_dict(self) -> dict[str, Tensor]:
        moments = {"mean": self.mean, "square": self.square}
        return {"weights": self.weights.master, **moments, "steps": self.steps, "scale": self.scale}
