"""A checkpoint's `config.json`, restated in the terms of Tercet's own encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Config = dict[str, Any]
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu")


@dataclass(frozen=True)
class Architecture:
    family: str  # whose tensor names the checkpoint uses
    vocabulary: int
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
    pre_norm: bool = False
    gated: bool = False
    bias: bool = True
    rotary: tuple[float, ...] = ()  # each layer's base, in place of a position table
    windows: tuple[int | None, ...] = ()  # how far each layer's tokens see to either side; None is the whole row


def _bert(config: Config, **changes: Any) -> Architecture:
    common = {
        "family": "bert",
        "vocabulary": config["vocab_size"],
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
    rope = config.get("rope_parameters") or {
        "full_attention": {"rope_theta": config.get("global_rope_theta", 160_000.0)},
        "sliding_attention": {"rope_theta": config.get("local_rope_theta") or config.get("global_rope_theta", 1e4)},
    }
    if (
        len(biases) > 1
        or config.get("rope_scaling")
        or any(rope[t].get("rope_type", "default") != "default" for t in types)
    ):
        return None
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
        rotary=tuple(rope[kind]["rope_theta"] for kind in types),
        windows=tuple(config.get("local_attention", 128) // 2 if t == "sliding_attention" else None for t in types),
    )


FAMILIES: dict[str, Callable[[Config], Architecture | None]] = {
    "bert": _bert,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
    "camembert": _roberta,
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
    return found if found.rotary or config.get("position_embedding_type", "absolute") == "absolute" else None


def length_limit(config: Config, stated: float | None) -> int:
    """The most tokens a row may have. The position table is the real limit; a tokenizer may state none."""
    if found := architecture(config):
        return found.positions - found.first_position
    # An unknown family may keep two positions for padding, as RoBERTa does, so round down.
    positions = config.get("max_position_embeddings", 0)
    table = positions - positions % 8 if positions > 0 else 512
    return int(min(table, stated or table))
