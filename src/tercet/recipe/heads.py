"""Every head, described once: what it reads, its layers, its arithmetic and the libraries that can hold it.

To add one, subclass `HeadSpec` and list it in `HEADS`. The arithmetic is written over `Ops`, which torch and ONNX
both provide.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from tercet.errors import TercetError, suggest

Array = Any  # [rows, width], with +, -, * and abs


class Ops(Protocol):
    def linear(self, name: str, x: Array) -> Array:
        """Apply the head's layer of that name."""

    def halves(self, x: Array) -> tuple[Array, Array]:
        """The vectors of the pairs' first texts, and those of their second."""

    def cosine(self, a: Array, b: Array) -> Array: ...  # [rows, 1]
    def sum(self, x: Array) -> Array: ...  # [rows, 1]
    def normalize(self, x: Array) -> Array: ...
    def concat(self, *parts: Array) -> Array: ...
    def sigmoid(self, x: Array) -> Array: ...
    def dropout(self, x: Array) -> Array: ...
    def prepend_zero(self, x: Array) -> Array: ...


@dataclass(frozen=True)
class Output:
    """How a head's features become logits, or a score in the user's unit."""

    offset: float = 0.0
    scale: float = 1.0
    sigmoid: bool = False  # of the one feature, in place of the layer `out`
    single_logit: bool = False
    squash: bool = False  # a sigmoid after the layer `out`

    def __call__(self, ops: Ops, features: Array) -> Array:
        return self.finish(ops, ops.sigmoid(features) if self.sigmoid else ops.linear("out", features))

    def finish(self, ops: Ops, raw: Array) -> Array:
        if self.single_logit:  # logits (0, z) give the probabilities of sigmoid(z), so nothing else tells them apart
            return ops.prepend_zero(raw)
        if self.squash:
            raw = ops.sigmoid(raw)
        if self.offset == 0 and self.scale == 1:
            return raw
        return raw * self.scale + self.offset


class HeadSpec:
    """Makes features of pooled vectors. A linear layer, `out`, then reads them."""

    name: str  # the value of the key `pair`
    apart = True  # each text of a pair is a sequence of its own
    cosine = False  # its one feature is the cosine of the two vectors, after its layers. It has no dropout
    probe = False  # on pairs, `out` starts by default from a linear model of the untrained features
    libraries: tuple[str, ...] = ()  # those that can hold it exactly; ONNX holds every head

    def layers(self, hidden: int) -> dict[str, tuple[int, int]]:
        """The inputs and outputs of each linear layer before `out`. They start as the identity."""
        return {}

    def width(self, hidden: int) -> int:
        raise NotImplementedError

    def features(self, ops: Ops, vectors: Array) -> Array:
        """[sequences, hidden] to [rows, width]."""
        raise NotImplementedError


class Cross(HeadSpec):
    """One vector: that of a single text, or of a cross-encoded pair."""

    name = "cross"
    apart = False
    libraries = ("transformers", "sentence-transformers")

    def width(self, hidden: int) -> int:
        return hidden

    def features(self, ops: Ops, vectors: Array) -> Array:
        return ops.dropout(vectors)


class Joined(HeadSpec):
    """A pair's two vectors, side by side."""

    name = "joined"

    def width(self, hidden: int) -> int:
        return 2 * hidden

    def features(self, ops: Ops, vectors: Array) -> Array:
        return ops.dropout(ops.concat(*ops.halves(vectors)))


class Difference(HeadSpec):
    """A pair's two unit vectors, their absolute difference and their cosine, after Sentence-BERT."""

    name = "difference"
    probe = True
    # The cosine is one feature among a thousand. With a smaller factor, a probe's penalty would silence it.
    COSINE_SCALE = 4.0

    def width(self, hidden: int) -> int:
        return 3 * hidden + 1

    def features(self, ops: Ops, vectors: Array) -> Array:
        a, b = ops.halves(ops.normalize(vectors))
        return ops.concat(ops.dropout(ops.concat(a, b, abs(a - b))), ops.sum(a * b) * self.COSINE_SCALE)


class Cosine(HeadSpec):
    """The cosine of a pair's two vectors. Dropout would shrink it."""

    name = "cosine"
    cosine = True
    libraries = ("sentence-transformers",)

    def width(self, hidden: int) -> int:
        return 1

    def features(self, ops: Ops, vectors: Array) -> Array:
        return ops.cosine(*ops.halves(vectors))


class ProjectedCosine(Cosine):
    name = "projected-cosine"

    def layers(self, hidden: int) -> dict[str, tuple[int, int]]:
        return {"projection": (hidden, hidden)}

    def features(self, ops: Ops, vectors: Array) -> Array:
        return super().features(ops, ops.linear("projection", vectors))


HEADS: dict[str, HeadSpec] = {head.name: head() for head in (Cross, Joined, Difference, Cosine, ProjectedCosine)}


def head_named(name: str | None) -> HeadSpec:
    """The head for a value of the key `pair`. With no name, it is the head of single texts."""
    if name is not None and name not in HEADS:
        raise TercetError(f"This version of Tercet has no head {name!r} for the key 'pair'. {suggest(name, HEADS)}")
    return HEADS[name or Cross.name]
