"""ALBERT and ELECTRA train on padded batches, but differ so little from BERT that they export as packed graphs."""

import numpy as np

from tercet.checkpoints.architecture import Architecture, architecture
from tercet.errors import TercetError
from tercet.runs.manifest import EncoderRecord
from tercet.runs.run import Arrays

_ALBERT_LAYER = {
    "qkv": "attention.query attention.key attention.value",
    "mix": "attention.dense",
    "attention_norm": "attention.LayerNorm",
    "up": "ffn",
    "down": "ffn_output",
    "feed_norm": "full_layer_layer_norm",
}
_WIDEN = {"albert": "encoder.embedding_hidden_mapping_in", "electra": "embeddings_project"}


def packed_shape(encoder: EncoderRecord) -> Architecture:
    config, kind = encoder.config, encoder.config.get("model_type")
    one_layer = config.get("num_hidden_groups", 1) == config.get("inner_group_num", 1) == 1
    shape = architecture(config | {"model_type": "bert"} if kind in _WIDEN and one_layer else config)
    if shape is None:
        raise TercetError(
            f"Tercet has no ONNX graph for {encoder.name}, an encoder of type {kind!r} that it runs through"
            " transformers. Export it with --to sentence-transformers, or train with a --model of the BERT,"
            " DistilBERT, RoBERTa, MPNet, ModernBERT, ALBERT or ELECTRA families."
        )
    return shape


def packed_weights(encoder: EncoderRecord, weights: Arrays) -> Arrays:
    """A member's weights under the packed encoder's names."""
    shape, kind = packed_shape(encoder), encoder.config["model_type"]
    if kind not in _WIDEN:
        return weights

    from tercet.model.published import NAMES

    names = NAMES["bert"]
    modules = {ours: [theirs] for ours, theirs in names.items() if ours.startswith("encoder.")}
    modules["encoder.widen"] = [_WIDEN[kind]]
    for depth in range(shape.layers):
        layer = "encoder.albert_layer_groups.0.albert_layers.0" if kind == "albert" else f"{names['layer']}.{depth}"
        for part, albert in _ALBERT_LAYER.items():
            theirs = albert if kind == "albert" else names[part]
            modules[f"encoder.layers.{depth}.{part}"] = [f"{layer}.{name}" for name in theirs.split()]

    renamed, stacked = {}, {}
    for ours, parts in modules.items():
        for tensor in ("weight", "bias"):
            keys = tuple(f"encoder.model.{part}.{tensor}" for part in parts)
            if keys[0] in weights and keys not in stacked:  # ALBERT's layers must share one array
                stacked[keys] = np.concatenate([weights[key] for key in keys])
            if keys in stacked:
                renamed[f"{ours}.{tensor}"] = stacked[keys]
    return weights | renamed
