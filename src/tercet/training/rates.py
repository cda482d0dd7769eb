"""Learning rates: over time, and over the layers."""

import re

from torch import nn

from tercet.model.linear import Linear, Table
from tercet.recipe.settings import FitSettings
from tercet.training.weights import Role


def rate_factor(step: int, steps: int, settings: FitSettings) -> float:
    """The share of the peak rate at a step, counted from 0. No step is wasted at a rate of zero."""
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    return (steps - step) / (steps - warmup) if settings.decay == "linear" else 1.0


def roles(module: nn.Module, settings: FitSettings) -> dict[nn.Parameter, Role]:
    """Each trainable tensor's peak rate, with layer-wise decay (Sun et al., 2019), and whether its weights decay."""
    assert settings.learning_rate and settings.head_learning_rate
    depths = {name: _depth(name) for name, _ in module.named_parameters()}
    top = max(depths.values())
    matrices = {m.weight for m in module.modules() if isinstance(m, Linear)}
    # Tables do not decay, so that a token outside the training data stays as published with no work at all.
    tables = {m.weight for m in module.modules() if isinstance(m, Table | nn.Embedding)}
    found = {}
    for name, parameter in module.named_parameters():
        if not parameter.requires_grad:
            continue
        rate = settings.head_learning_rate if name.startswith("heads.") else settings.learning_rate
        if name.startswith("encoder.") and "final_norm" not in name:
            rate *= settings.layer_decay ** (top - depths[name])
        own = name.startswith(("heads.", "adapters."))
        found[parameter] = Role(own, rate, parameter in matrices, parameter.ndim > 1 and parameter not in tables)
    return found


def _depth(name: str) -> int:
    """0 for the embeddings, and from 1 for the layers."""
    number = re.match(r"encoder\..*?layer\w*\.(\d+)\.", name)
    return int(number[1]) + 1 if number else 0
