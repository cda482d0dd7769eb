"""Fast paths, swapped into a network from outside.

A kernel is a subclass of the plain module that it speeds up. Swapping changes a module's class and nothing else, so
the parameters and their names stay. To add one, subclass `Attention`, `AddNorm`, `MLP` or any other module of
`model/`, and enter it in a table below.
"""

import numpy as np
import torch
from torch import nn

from tercet.checkpoints.architecture import Architecture
from tercet.model.attention import Attention
from tercet.model.encoder import Encoder
from tercet.model.kernels.attention import FastAttention
from tercet.model.kernels.dropout import FastDropout
from tercet.model.kernels.linear import FastLinear, InPlaceEmbedding, InPlaceLinear
from tercet.model.layers import MLP, AddNorm, Dropout, Embedding, Linear
from tercet.model.network import Network

Kernels = dict[type[nn.Module], type[nn.Module]]
PREDICTION: Kernels = {Linear: FastLinear, Attention: FastAttention}
TRAINING: Kernels = PREDICTION | {Linear: InPlaceLinear, Embedding: InPlaceEmbedding, Dropout: FastDropout}
LEAST_HIDDEN = 128  # a narrower encoder trains in less time than the kernels take to load


def for_prediction(network: nn.Module, dtype: torch.dtype = torch.float32, fused: Kernels | None = None) -> None:
    """Autograd still works. With a `dtype`, the weights are rounded to it now, and must not change afterwards."""
    table = PREDICTION | (fused or {})
    for module in network.modules():
        _swap(module, table)  # a network in training keeps what it has
        if isinstance(module, FastLinear) and dtype != torch.float32:
            module.use_copy(module.weight.data.to(dtype))


def _swap(module: nn.Module, table: Kernels) -> None:
    # A CPU's kernels take whole vectors, and would never update the last weights of an adapter that ends within one.
    if isinstance(module, Linear) and module.weight.is_cpu and module.weight.numel() % 16:
        return
    module.__class__ = table.get(type(module), type(module))


def cpu_kernels(config: Architecture | None, int8: bool = False) -> Kernels:
    """The fused kernels for a CPU, or none for an encoder that is tiny or does not fill their vectors."""
    if config is None or not (int8 or fills_vectors(config)):
        return {}
    import tercet.model.kernels.cpu.compiling  # noqa: F401  first, since it says whether Numba will compile
    from tercet.model.kernels.cpu.attention import FusedAttention
    from tercet.model.kernels.cpu.gelu import FusedMLP
    from tercet.model.kernels.cpu.int8_linear import Int8Linear, SharedInt8Linear
    from tercet.model.kernels.cpu.norm import FusedAddNorm
    from tercet.model.kernels.cpu.passes import HoldingLinear

    rounding = SharedInt8Linear if config.distinct_layers < config.layers else Int8Linear
    linear = rounding if int8 else HoldingLinear
    return {
        Attention: FusedAttention,
        FastAttention: FusedAttention,
        MLP: FusedMLP,
        AddNorm: FusedAddNorm,
        Linear: linear,
    }


def fills_vectors(config: Architecture) -> bool:
    return config.hidden >= LEAST_HIDDEN and config.hidden % 16 == 0 and config.inner % 16 == 0


def suits_int8(config: Architecture | None) -> bool:
    """Whether int8 products and fused attention cover every layer, so that nothing is left to multiply in bf16."""
    return config is not None and config.hidden % 64 == config.inner % 64 == config.hidden // config.heads % 16 == 0


def tolerates_int8(config: Architecture) -> bool:
    """Rounding moves the gradients of these three families far more than those of BERT."""
    return config.family not in ("albert", "modernbert", "mpnet")


def weights_changed(network: nn.Module) -> None:
    """Have the layers that round their weights on first use do so again."""
    for module in network.modules():
        if isinstance(module, FastLinear):
            module.weight_changed()


def for_training(network: Network, ids: list[np.ndarray] | None = None, fused: Kernels | None = None) -> None:
    """Until `remove`, the large weights' gradients go straight to `.grad`, and `torch.autograd.grad` lacks them.

    `ids` are the training rows' tokens. Other words would get no gradient, so they need no update or optimiser state.
    """
    remove(network)
    table = TRAINING | (fused or {})
    for module in network.modules():
        _swap(module, table)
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
