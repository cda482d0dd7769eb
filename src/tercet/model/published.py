"""Published checkpoints' tensor names, and how they map to Tercet's."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from tercet.errors import TercetError
from tercet.model.network import Network

_SHARED = {
    "encoder.words": "embeddings.word_embeddings",
    "encoder.positions": "embeddings.position_embeddings",
    "encoder.types": "embeddings.token_type_embeddings",
    "encoder.norm": "embeddings.LayerNorm",
    "pooler": "pooler.dense",
}
_BERT = _SHARED | {
    "layer": "encoder.layer",
    "qkv": "attention.self.query attention.self.key attention.self.value",
    "mix": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "feed_norm": "output.LayerNorm",
}
NAMES = {
    "bert": _BERT,
    "mpnet": _BERT
    | {
        "qkv": "attention.attn.q attention.attn.k attention.attn.v",
        "mix": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    },
    "distilbert": _SHARED
    | {
        "layer": "transformer.layer",
        "qkv": "attention.q_lin attention.k_lin attention.v_lin",
        "mix": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "up": "ffn.lin1",
        "down": "ffn.lin2",
        "feed_norm": "output_layer_norm",
    },
    "modernbert": {
        "encoder.words": "embeddings.tok_embeddings",
        "encoder.norm": "embeddings.norm",
        "encoder.final_norm": "final_norm",
        "layer": "layers",
        "qkv": "attn.Wqkv",
        "mix": "attn.Wo",
        "attention_norm": "attn_norm",
        "up": "mlp.Wi",
        "down": "mlp.Wo",
        "feed_norm": "mlp_norm",
    },
}
BODY = ("encoder.", "pooler.")


def published_names(network: Network) -> dict[str, list[str]]:
    """For each tensor of the encoder and pooler, the published tensors that are stacked to make it."""
    return {name: _published(name, network) for name in network.state_dict() if name.startswith(BODY)}


def _published(name: str, network: Network) -> list[str]:
    if network.shape is None:
        return [name.removeprefix("encoder.model.")]
    if name == "encoder.distances":
        return ["encoder.relative_attention_bias.weight"]
    names = NAMES[network.shape.family]
    module, _, tensor = name.rpartition(".")
    if module in names:
        return [f"{names[module]}.{tensor}"]
    _, _, depth, part = module.split(".")
    return [f"{names['layer']}.{depth}.{theirs}.{tensor}" for theirs in names[part].split()]


def read_published(files: list[Path]) -> dict[str, Tensor]:
    """A checkpoint's tensors, without the prefix (`bert.`, `model.`) that a task model puts before its encoder's."""
    try:
        tensors = {name: tensor for file in files for name, tensor in load_file(file).items()}
    except SafetensorError as error:
        raise TercetError(f"The weights in {files[0].parent} are damaged ({error}). Get a new copy.") from None
    prefix = min((name.partition("embeddings.")[0] for name in tensors if "embeddings." in name), key=len, default="")
    return {
        name.removeprefix(prefix).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
        for name, tensor in tensors.items()
    }


def load_published(network: Network, tensors: dict[str, Tensor], source: str) -> None:
    weights = {}
    for ours, theirs in published_names(network).items():
        if missing := [name for name in theirs if name not in tensors]:
            raise TercetError(f"The model {source} lacks the tensor {missing[0]}. Get a complete copy.")
        # Always a copy: the file is memory-mapped, and several members may start from it.
        weights[ours] = torch.cat([tensors[name] for name in theirs])
    network.adopt(weights, f"the model {source}", BODY)
