"""SMART's Bregman term: outputs should stay near those of a moving average of the model."""

import copy

import torch
from torch import Tensor

from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.training.feed import Feed


class Bregman:
    def __init__(self, network: Network) -> None:
        self.network, self.teacher = network, copy.deepcopy(network).eval().requires_grad_(False)

    def __call__(self, feed: Feed, batch: Packed, embedded: Tensor, outputs: list[Tensor]) -> list[Tensor]:
        with torch.no_grad():
            earlier = feed.outputs(batch, network=self.teacher)
        return [feed.settings.bregman * apart for apart in feed.divergences(outputs, earlier)]

    @torch.no_grad()
    def follow(self, step: int, steps: int) -> None:
        """The paper's momentum: 0.99 for the first tenth of training, and then 0.999."""
        share = 0.01 if step <= steps / 10 else 0.001
        torch._foreach_lerp_(list(self.teacher.parameters()), list(self.network.parameters()), share)

    def state(self) -> dict[str, Tensor]:
        return {f"teacher.{name}": parameter.data for name, parameter in self.teacher.named_parameters()}
