"""SMART (Jiang et al., 2020): outputs should hold still when the embedded tokens are perturbed."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from tercet.model import kernels
from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.training.objectives import Objective

# The standard deviation of the noise before it is normalised.
SIGMA = 1e-5
# This is added to the norm, so that nothing is divided by zero.
EPSILON = 1e-6


def noise(objective: Objective, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> Tensor:
    """What `smart-pytorch` arrives at. Its ascent step is too small to matter, so the pass that finds it is skipped."""
    start = torch.randn_like(embedded) * SIGMA
    return start / (start.abs().amax(-1, keepdim=True) + EPSILON)


def adversarial(objective: Objective, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> Tensor:
    """One step up the divergence's gradient, normalised for each token, and back into the box of the given radius."""
    radius = objective.settings.smart_radius
    # The paper starts at a scale of 1e-5, which bf16 would round away.
    start = (torch.randn_like(embedded) * radius / 10).requires_grad_()
    with _fixed(objective.network):
        moved = objective.outputs(batch, embedded.detach() + start)
        apart = torch.stack(objective.divergences(moved, [output.detach() for output in outputs])).sum()
        slope = torch.autograd.grad(apart, start, objective.loss_scale)[0].nan_to_num()  # fp16 may overflow
    return (start.detach() + radius * slope / slope.abs().amax(-1, keepdim=True).clamp(min=1e-30)).clamp(
        -radius, radius
    )


PERTURBATIONS = {"noise": noise, "adversarial": adversarial}


def smart(objective: Objective, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> list[Tensor]:
    change = PERTURBATIONS[objective.settings.smart](objective, batch, embedded, outputs)
    moved = objective.outputs(batch, embedded + change)
    return [objective.settings.smart_weight * apart for apart in objective.divergences(moved, outputs)]


@contextmanager
def _fixed(module: nn.Module) -> Iterator[None]:
    """The layers write their gradients in place, and the search for a perturbation must add nothing to them."""
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for parameter in trainable:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.requires_grad_(True)


class Bregman:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.teacher = copy.deepcopy(network).eval().requires_grad_(False)

    def __call__(self, objective: Objective, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> list[Tensor]:
        with torch.no_grad():
            earlier = objective.outputs(batch, network=self.teacher)
        return [objective.settings.bregman * apart for apart in objective.divergences(outputs, earlier)]

    @torch.no_grad()
    def update(self, step: int, steps: int) -> None:
        """The paper's momentum: 0.99 for the first tenth of training, and then 0.999."""
        share = 0.01 if step <= steps / 10 else 0.001
        torch._foreach_lerp_(list(self.teacher.parameters()), list(self.network.parameters()), share)
        kernels.weights_changed(self.teacher)

    def state_dict(self) -> dict[str, Tensor]:
        return {f"teacher.{name}": parameter.data for name, parameter in self.teacher.named_parameters()}
