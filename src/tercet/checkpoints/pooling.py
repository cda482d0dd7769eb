"""How a model's token vectors become one vector."""

from dataclasses import dataclass

# Each value of the key `pooling`: what it takes from the tokens, and whether that then goes through the pooler.
POOLINGS = {
    "mean": ("mean", False),
    "cls": ("first", True),
    "first": ("first", False),
    "last": ("last", False),
    "max": ("max", False),
    "mean-pooler": ("mean", True),
}


@dataclass(frozen=True)
class Pooler:
    """A square linear layer on the pooled vector: BERT's pooler, a classifier's hidden layer, or a Dense module."""

    activation: str = "tanh"
    norm_eps: float | None = None  # of a layer norm after the activation, which ModernBERT has
