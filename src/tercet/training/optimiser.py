"""Adam and AdamW on the flat buffers: clip, update and round, with torch's fused kernels."""

import torch
from torch import Tensor

from tercet.recipe.settings import FitSettings
from tercet.training.weights import Role, Weights

BETAS, EPSILON = (0.9, 0.999), 1e-8
# On a CPU, a piece this long is still in the cache when its bf16 copy is made.
CPU_PIECE = 1 << 19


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
        self.kernel = torch._fused_adamw_ if settings.optimizer == "adamw" else torch._fused_adam_
        self.pieces = []
        for role, span in weights.spans:
            size = CPU_PIECE if weights.master.is_cpu else span.stop - span.start
            buffers = [weights.master, weights.gradient, self.mean, self.square]
            buffers += [weights.bf16] if role.matrix and weights.bf16 is not None else []
            self.pieces += [(role, piece) for piece in zip(*(b[span].split(size) for b in buffers), strict=True)]

    def set_rate(self, factor: float) -> None:
        self.factor.fill_(factor)

    @torch.no_grad()
    def step(self) -> None:
        self.steps += 1
        excess = self._excess()
        for role, piece in self.pieces:
            self.update(role, excess, *piece)

    def update(self, role: Role, excess: Tensor | None, master: Tensor, *buffers: Tensor) -> None:
        """Clip, update and round one piece of the buffers: all that a fused kernel has to replace."""
        gradient, mean, square, *bf16 = buffers
        self.kernel(
            [master], [gradient], [mean], [square], [], [self.steps],
            lr=self.factor * role.rate, beta1=BETAS[0], beta2=BETAS[1], eps=EPSILON,
            weight_decay=self.settings.weight_decay * role.decays, amsgrad=False, maximize=False, grad_scale=excess,
        )  # fmt: skip
        for copy in bf16:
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

    def state_dict(self) -> dict[str, Tensor]:
        return {"weights": self.weights.master, "mean": self.mean, "square": self.square, "steps": self.steps}
