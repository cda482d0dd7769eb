"""Reading a published checkpoint's tensors into a network."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from tercet.checkpoints.architecture import published_modules
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.errors import TercetError
from tercet.model.fallback import PaddedEncoder, reference_model
from tercet.model.network import Network

BODY = ("encoder.", "pooler.")


def published_names(network: Network) -> dict[str, list[str]]:
    """For each tensor of the encoder and pooler, the published tensors that are stacked to make it."""
    names = [name for name in network.state_dict() if name.startswith(BODY)]
    if network.config is None:
        return {name: [name.removeprefix("encoder.model.")] for name in names}
    modules = published_modules(network.config)
    found = {}
    for ours, theirs in modules.items():
        for tensor in ("weight", "bias"):
            found[f"{ours}.{tensor}"] = [f"{module}.{tensor}" for module in theirs]
    found["encoder.distances"] = ["encoder.relative_attention_bias.weight"]
    return {name: found[name] for name in names}


def read_published(files: list[Path]) -> dict[str, Tensor]:
    """A checkpoint's tensors, without the prefix (`bert.`, `model.`) that a task model puts before its encoder's."""
    try:
        tensors = {name: tensor for file in files for name, tensor in load_file(file).items()}
    except SafetensorError as error:
        raise TercetError(f"The weights in {files[0].parent} are damaged ({error}). Get a new copy.") from None
    prefixes = [name.partition("embeddings.")[0] for name in tensors if "embeddings." in name]
    prefix = min(prefixes, key=len, default="")
    return {
        name.removeprefix(prefix).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
        for name, tensor in tensors.items()
    }


def load_published(network: Network, checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Put the encoder's and the pooler's weights in place. Gives those of its classifier's last layer, if any."""
    files = checkpoint.weight_files()
    source = f"the model {checkpoint.name}"
    tensors = read_published(files)
    names = published_names(network)
    weights = {}
    if isinstance(network.encoder, PaddedEncoder):
        reference, renamed = reference_model(files[0].parent, checkpoint.name)
        tensors |= renamed
    for ours, theirs in checkpoint.modules.items():
        names |= {f"{ours}.{part}": [f"{theirs}.{part}"] for part in ("weight", "bias")}
        if f"{theirs}.weight" in tensors:  # these layers may do without a bias
            tensors.setdefault(f"{theirs}.bias", torch.zeros(len(tensors[f"{theirs}.weight"])))
    for ours, parts in names.items():
        if missing := [name for name in parts if name not in tensors]:
            raise TercetError(f"The model {checkpoint.name} lacks the tensor {missing[0]}. Get a complete copy.")
        # Always a copy: the file is memory-mapped, and several members may start from it.
        weights[ours] = torch.cat([tensors[name] for name in parts])
    network.adopt(weights, source, BODY)
    if isinstance(network.encoder, PaddedEncoder):
        network.encoder.verify(reference, checkpoint.name)
    return {name: tensor for name, tensor in weights.items() if name.startswith("out.")}
