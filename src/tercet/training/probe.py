"""Start a head from a linear model of the untrained vectors, so that its first gradients do not wreck the encoder."""

import numpy as np
import torch
from torch import Tensor

from tercet.model.heads import Head
from tercet.training.losses import Loss

PENALTY, ITERATIONS = 1.0, 150


def fit_probe(head: Head, loss: Loss, vectors: Tensor, targets: np.ndarray) -> None:
    """Minimise the task's loss over the head's linear layer, with a ridge penalty on features of unit spread."""
    with torch.no_grad():
        features = head.eval().features(vectors)
    centre = features.mean(0)
    spread = (features - centre).square().sum(1).mean().sqrt().clamp(min=1e-6)
    features, wanted = (features - centre) / spread, torch.from_numpy(targets).to(vectors.device)
    weight, bias = torch.zeros_like(head.out.weight), torch.zeros_like(head.out.bias)

    def slopes(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        raw = torch.addmm(bias, features, weight.T).requires_grad_()
        (slope,) = torch.autograd.grad(loss(head.finish(raw), wanted).mean(), raw)
        return slope.T @ features + PENALTY / len(features) * weight, slope.sum(0)

    # Nesterov's method. With these features the curvature is at most 2, that of squared error, so this step is safe.
    ahead = weight, bias
    for iteration in range(ITERATIONS):
        momentum, (weight_slope, bias_slope) = iteration / (iteration + 3), slopes(*ahead)
        new = ahead[0] - 0.45 * weight_slope, ahead[1] - 0.45 * bias_slope
        ahead = new[0] + momentum * (new[0] - weight), new[1] + momentum * (new[1] - bias)
        weight, bias = new
    head.out.weight.data.copy_(weight / spread)
    head.out.bias.data.copy_(bias - weight @ centre / spread)
