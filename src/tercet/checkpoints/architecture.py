"""A checkpoint's `config.json` and tensor names, restated in the terms of Tercet's own encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Config = dict[str, Any]
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu")


@dataclass(frozen=True)
class Architecture:
    """The sizes and options of an encoder that Tercet runs with its own code."""

    family: str  # whose tensor names the checkpoint uses
    vocabulary: int
    embedding: int  # the width of the embedding tables
    hidden: int
    layers: int
    heads: int
    inner: int
    positions: int
    activation: str
    eps: float
    dropout: float
    attention_dropout: float
    token_types: int = 0
    first_position: int = 0  # RoBERTa and MPNet keep the first rows of the position table for padding
    relative_buckets: int = 0  # MPNet's attention bias by distance
    projected: bool = False  # a linear layer takes the embeddings to the hidden width
    shared: bool = False  # ALBERT runs one layer again and again
    pre_norm: bool = False
    gated: bool = False
    bias: bool = True
    rotary: tuple[float, ...] = ()  # each layer's base, in place of a position table
    windows: tuple[int | None, ...] = ()  # how far each layer's tokens see to either side; None is the whole row

    @property
    def distinct_layers(self) -> int:
        return 1 if self.shared else self.layers


def _bert(config: Config, **changes: Any) -> Architecture:
    common = {
        "family": "bert",
        "vocabulary": config["vocab_size"],
        "embedding": config["hidden_size"],
        "hidden": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "inner": config["intermediate_size"],
        "positions": config["max_position_embeddings"],
        "activation": config.get("hidden_act", "gelu"),
        "eps": config.get("layer_norm_eps", 1e-12),
        "dropout": config.get("hidden_dropout_prob", 0.1),
        "attention_dropout": config.get("attention_probs_dropout_prob", 0.1),
        "token_types": config.get("type_vocab_size", 2),
    }
    return Architecture(**common | changes)


def _roberta(config: Config) -> Architecture:
    return _bert(config, first_position=config.get("pad_token_id", 1) + 1)


def _mpnet(config: Config) -> Architecture:
    buckets = config.get("relative_attention_num_buckets", 32)
    return _bert(config, family="mpnet", first_position=2, token_types=0, relative_buckets=buckets)


def _electra(config: Config) -> Architecture:
    width = config.get("embedding_size", 128)
    return _bert(config, family="electra", embedding=width, projected=width != config["hidden_size"])


def _albert(config: Config) -> Architecture | None:
    if config.get("num_hidden_groups", 1) != 1 or config.get("inner_group_num", 1) != 1:
        return None
    config = {"hidden_act": "gelu_new", "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} | config
    return _bert(config, family="albert", embedding=config.get("embedding_size", 128), projected=True, shared=True)


def _distilbert(config: Config) -> Architecture:
    sizes = {
        "hidden_size": config["dim"],
        "num_hidden_layers": config["n_layers"],
        "num_attention_heads": config["n_heads"],
        "intermediate_size": config["hidden_dim"],
    }
    return _bert(
        config | sizes,
        family="distilbert",
        token_types=0,
        activation=config.get("activation", "gelu"),
        dropout=config.get("dropout", 0.1),
        attention_dropout=config.get("attention_dropout", 0.1),
    )


def _modernbert(config: Config) -> Architecture | None:
    biases = {bool(config.get(key)) for key in ("norm_bias", "attention_bias", "mlp_bias")}
    every = config.get("global_attn_every_n_layers", 3)
    # transformers 5 lists each layer's type and rotary base; earlier files give a period and two bases.
    types = config.get("layer_types") or [
        "sliding_attention" if layer % every else "full_attention" for layer in range(config["num_hidden_layers"])
    ]
    global_base = config.get("global_rope_theta", 160_000.0)
    local_base = config.get("local_rope_theta", 10_000.0) or global_base  # null, unlike no key, means the global one
    bases = {"full_attention": global_base, "sliding_attention": local_base}
    stated = config.get("rope_parameters") or {}
    rope = {layer_type: {"rope_theta": base} | (stated.get(layer_type) or {}) for layer_type, base in bases.items()}
    if len(biases) > 1 or config.get("rope_scaling"):
        return None
    if any(rope[layer_type].get("rope_type", "default") != "default" for layer_type in types):
        return None
    window = config.get("local_attention", 128)
    return _bert(
        config,
        family="modernbert",
        token_types=0,
        activation=config.get("hidden_activation", "gelu"),
        eps=config.get("norm_eps", 1e-5),
        dropout=config.get("mlp_dropout", 0.0),
        attention_dropout=config.get("attention_dropout", 0.0),
        pre_norm=True,
        gated=True,
        bias=biases.pop(),
        rotary=tuple(rope[layer_type]["rope_theta"] for layer_type in types),
        windows=tuple(window // 2 if layer_type == "sliding_attention" else None for layer_type in types),
    )


FAMILIES: dict[str, Callable[[Config], Architecture | None]] = {
    "bert": _bert,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
    "camembert": _roberta,
    "electra": _electra,
    "albert": _albert,
    "distilbert": _distilbert,
    "mpnet": _mpnet,
    "modernbert": _modernbert,
}


def architecture(config: Config) -> Architecture | None:
    """The packed encoder's description of a checkpoint, or None if it needs the padded fallback."""
    describe = FAMILIES.get(config.get("model_type", ""))
    found = describe(config) if describe else None
    if found is None or found.activation not in ACTIVATIONS:
        return None
    has_position_table = config.get("position_embedding_type", "absolute") == "absolute"
    return found if found.rotary or has_position_table else None


def length_limit(config: Config, stated: float | None) -> int:
    """The most tokens a row may have. The position table is the real limit; a tokenizer may state none."""
    if found := architecture(config):
        return found.positions - found.first_position
    # An unknown family may keep two positions for padding, as RoBERTa does, so round down.
    positions = config.get("max_position_embeddings", 0)
    table = positions - positions % 8 if positions > 0 else 512
    return int(min(table, stated or table))


# Each family's published names for Tercet's modules. Several names are stacked to make one.
_SHARED = {
    "encoder.words": "embeddings.word_embeddings",
    "encoder.positions": "embeddings.position_embeddings",
    "encoder.types": "embeddings.token_type_embeddings",
    "encoder.norm": "embeddings.LayerNorm",
    "pooler": "pooler.dense",
}
_BERT = _SHARED | {
    "layer": "encoder.layer.{}",
    "qkv": "attention.self.query attention.self.key attention.self.value",
    "out_proj": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "mlp.up": "intermediate.dense",
    "mlp.down": "output.dense",
    "mlp_norm": "output.LayerNorm",
}
NAMES = {
    "bert": _BERT,
    "electra": _BERT | {"encoder.projection": "embeddings_project"},
    "albert": _SHARED
    | {
        "encoder.projection": "encoder.embedding_hidden_mapping_in",
        "pooler": "pooler",
        "layer": "encoder.albert_layer_groups.{}.albert_layers.0",
        "qkv": "attention.query attention.key attention.value",
        "out_proj": "attention.dense",
        "attention_norm": "attention.LayerNorm",
        "mlp.up": "ffn",
        "mlp.down": "ffn_output",
        "mlp_norm": "full_layer_layer_norm",
    },
    "mpnet": _BERT
    | {
        "qkv": "attention.attn.q attention.attn.k attention.attn.v",
        "out_proj": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    },
    "distilbert": _SHARED
    | {
        "layer": "transformer.layer.{}",
        "qkv": "attention.q_lin attention.k_lin attention.v_lin",
        "out_proj": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "mlp.up": "ffn.lin1",
        "mlp.down": "ffn.lin2",
        "mlp_norm": "output_layer_norm",
    },
    "modernbert": {
        "encoder.words": "embeddings.tok_embeddings",
        "encoder.norm": "embeddings.norm",
        "encoder.final_norm": "final_norm",
        "pooler": "head.dense",
        "pooler.norm": "head.norm",
        "layer": "layers.{}",
        "qkv": "attn.Wqkv",
        "out_proj": "attn.Wo",
        "attention_norm": "attn_norm",
        "mlp.up": "mlp.Wi",
        "mlp.down": "mlp.Wo",
        "mlp_norm": "mlp_norm",
    },
}


def published_modules(config: Architecture) -> dict[str, list[str]]:
    """For each module that an encoder of this family may have, the published modules that are stacked to make it."""
    names = dict(NAMES[config.family])
    found = {}
    layer = names.pop("layer")
    for ours, theirs in names.items():
        if ours.startswith(("encoder.", "pooler")):
            found[ours] = [theirs]
            continue
        for depth in range(config.distinct_layers):
            found[f"encoder.layers.{depth}.{ours}"] = [f"{layer.format(depth)}.{part}" for part in theirs.split()]
    return found
