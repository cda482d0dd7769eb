"""Fast paths, swapped into a network from outside.

A kernel is a subclass of the plain module that it speeds up. Swapping changes a module's class and nothing else, so
the parameters and their names stay. To add one, subclass `Attention`, `AddNorm`, `MLP` or any other module of
`model/`, and enter it in a table below.
"""

import numpy as np
import torch
from torch import nn

from tercet.model.attention import Attention
from tercet.model.encoder import Encoder
from tercet.model.kernels.attention import FastAttention
from tercet.model.kernels.dropout import FastDropout
from tercet.model.kernels.linear import FastLinear, InPlaceEmbedding, InPlaceLinear
from tercet.model.layers import MLP, Dropout, Embedding, Linear
from tercet.model.network import Network

Kernels = dict[type[nn.Module], type[nn.Module]]
PREDICTION: Kernels = {Linear: FastLinear, Attention: FastAttention}
TRAINING: Kernels = PREDICTION | {Linear: InPlaceLinear, Embedding: InPlaceEmbedding, Dropout: FastDropout}
LEAST_HIDDEN = 128  # a narrower encoder trains in less time than the kernels take to load


def for_prediction(network: nn.Module, dtype: torch.dtype = torch.float32, fused: Kernels | None = None) -> None:
    """Autograd still works. With a `dtype`, the weights are rounded to it now, and must not change afterwards."""
    table = PREDICTION | (fused or {})
    for module in network.modules():
        module.__class__ = table.get(type(module), type(module))  # a network in training keeps what it has
        if isinstance(module, FastLinear) and dtype != torch.float32:
            module.use_copy(module.weight.data.to(dtype))


def cpu_kernels(network: Network) -> Kernels:
    """The fused kernels for training on a CPU, or none for an encoder that is tiny or does not fill their vectors."""
    config = network.config
    matrices = [module.weight for module in network.modules() if isinstance(module, Linear)]
    if config is None or config.hidden < LEAST_HIDDEN or config.inner % 16 or any(m.numel() % 16 for m in matrices):
        return {}
    from tercet.model.kernels.cpu.attention import FusedAttention
    from tercet.model.kernels.cpu.gelu import FusedMLP
    from tercet.model.kernels.cpu.passes import HoldingLinear

    return {Attention: FusedAttention, MLP: FusedMLP, Linear: HoldingLinear}


def for_training(network: Network, ids: list[np.ndarray] | None = None, fused: Kernels | None = None) -> None:
    """Until `remove`, the large weights' gradients go straight to `.grad`, and `torch.autograd.grad` lacks them.

    `ids` are the training rows' tokens. Other words would get no gradient, so they need no update or optimiser state.
    """
    remove(network)
    table = TRAINING | (fused or {})
    for module in network.modules():
        module.__class__ = table.get(type(module), type(module))
    if ids is not None and isinstance(network.encoder, Encoder):
        assert isinstance(network.encoder.words, InPlaceEmbedding)
        network.encoder.words.narrow(ids)


def remove(network: nn.Module) -> None:
    """Make the network plain torch again. It keeps its weights, and lets go of their gradients and copies."""
    network.zero_grad()
    for module in network.modules():
        if isinstance(module, FastLinear | InPlaceEmbedding):
            module.release()
        module.__class__ = next(kind for kind in type(module).__mro__ if not kind.__module__.startswith(__name__))
