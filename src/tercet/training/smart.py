"""SMART (Jiang et al., 2020): outputs should hold still when the embedded tokens are perturbed."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from tercet.model.packed import Packed
from tercet.training.feed import Feed

SIGMA, EPSILON = 1e-5, 1e-6


def noise(feed: Feed, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> Tensor:
    """What `smart-pytorch` arrives at. Its ascent step is too small to matter, so the pass that finds it is skipped."""
    start = torch.randn_like(embedded) * SIGMA
    return start / (start.abs().amax(-1, keepdim=True) + EPSILON)


def adversarial(feed: Feed, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> Tensor:
    """One step up the divergence's gradient, normalised for each token, and back into the box of the given radius."""
    radius = feed.settings.smart_radius
    # The paper starts at a scale of 1e-5, which bf16 would round away.
    start = (torch.randn_like(embedded) * radius / 10).requires_grad_()
    with _fixed(feed.network):
        moved = feed.outputs(batch, embedded.detach() + start)
        apart = torch.stack(feed.divergences(moved, [output.detach() for output in outputs])).sum()
        (slope,) = torch.autograd.grad(apart, start)
    return (start.detach() + radius * slope / slope.abs().amax(-1, keepdim=True).clamp(min=1e-30)).clamp(
        -radius, radius
    )


PERTURBATIONS = {"noise": noise, "adversarial": adversarial}


def smart(feed: Feed, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> list[Tensor]:
    change = PERTURBATIONS[feed.settings.smart](feed, batch, embedded, outputs)
    moved = feed.outputs(batch, embedded + change)
    return [feed.settings.smart_weight * apart for apart in feed.divergences(moved, outputs)]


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
