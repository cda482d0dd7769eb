"""The packed encoder of `model/encoder.py`, as an ONNX graph."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tercet.checkpoints.architecture import Architecture, architecture
from tercet.errors import TercetError
from tercet.exports.arithmetic import Exact, Linear
from tercet.exports.graph import FLOAT, INT, Graph, Value
from tercet.runs.manifest import EncoderRecord
from tercet.runs.run import Arrays

ACTIVATIONS: dict[str, Callable[[Graph, Value], Value]] = {
    "gelu": lambda g, x: g("Gelu", x),
    "gelu_new": lambda g, x: g("Gelu", x, approximate="tanh"),
    "gelu_pytorch_tanh": lambda g, x: g("Gelu", x, approximate="tanh"),
    "relu": lambda g, x: g("Relu", x),
    "silu": lambda g, x: g("Mul", x, g("Sigmoid", x)),
}
Adapter = Callable[[int, Value], Value]  # a task's own addition to a layer, from the layer's input
# [length, length] distances, key minus query, to [1, heads or 1, length, length]
Bias = Callable[[Graph, Value], Value]
END = np.iinfo(np.int64).max


def exportable(encoder: EncoderRecord) -> Architecture:
    """The encoder's architecture. Raises if Tercet has no ONNX graph for it."""
    if found := architecture(encoder.config):
        return found
    raise TercetError(
        f"Tercet has no ONNX graph for {encoder.name}, an encoder of type {encoder.config.get('model_type')!r} that it"
        " runs through transformers. Export it with --to sentence-transformers, or train with a --model of the BERT,"
        " DistilBERT, RoBERTa, MPNet, ModernBERT, ALBERT or ELECTRA families."
    )


def layers_of(weights: Arrays, name: str, count: int = 1) -> list[Linear]:
    """The linear layer of that name, or the `count` layers that are stacked in it."""
    bias = weights.get(f"{name}.bias")
    biases: Any = [None] * count if bias is None else np.split(bias, count)
    return list(zip(np.split(weights[f"{name}.weight"], count), biases, strict=True))


class EncoderGraph:
    """Adds an encoder's embeddings and layers to a graph."""

    def __init__(
        self, config: Architecture, weights: Arrays, arithmetic: Exact, sequences: "Sequences", positions: Value
    ) -> None:
        self.g = arithmetic.g
        self.config = config
        self.weights = weights
        self.arithmetic = arithmetic
        self.sequences = sequences
        self.positions = positions
        self._turns = functools.cache(self._angles)
        self._distances = self._distance_table() if config.relative_buckets else None

    def embed(self, ids: Value, types: Value) -> Value:
        g = self.g
        config = self.config
        weights = self.weights
        x = self.arithmetic.lookup(weights["encoder.words.weight"], ids)
        if not config.rotary:
            x = g("Add", x, g("Gather", weights["encoder.positions.weight"][config.first_position :], self.positions))
        if config.token_types:
            x = g("Add", x, g("Gather", weights["encoder.types.weight"], g("Min", types, config.token_types - 1)))
        x = self._norm("encoder.norm", x)  # [tokens, embedding]
        return self._linear("encoder.projection", x)[0] if config.projected else x

    def encode(self, x: Value, adapter: Adapter | None, only: Value | None) -> Value:
        """[tokens, hidden], or only the vectors of the tokens named."""
        for depth in range(self.config.layers):
            last = depth == self.config.layers - 1
            x = self._layer(depth, x, adapter(depth, x) if adapter else None, only if last else None)
        return self._norm("encoder.final_norm", x) if self.config.pre_norm else x

    def _layer(self, depth: int, x: Value, adapted: Value | None, only: Value | None) -> Value:
        g = self.g
        config = self.config
        name = f"encoder.layers.{depth % self.config.distinct_layers}"
        before = self._norm(f"{name}.attention_norm", x) if config.pre_norm and depth else x
        qkv = self._linear(f"{name}.qkv", before, 3)
        if config.rotary:
            qkv[:2] = [self._rotate(part, config.rotary[depth]) for part in qkv[:2]]
        context = self.sequences.attend(qkv, config.hidden, config.heads, self._bias(depth))
        if only is not None:
            x = g("Gather", x, only)
            context = g("Gather", context, only)
            if adapted is not None:
                adapted = g("Gather", adapted, only)
        x = g("Add", *self._linear(f"{name}.out_proj", context), x)
        if not config.pre_norm:
            x = self._norm(f"{name}.attention_norm", x)

        fed = self._mlp(name, self._norm(f"{name}.mlp_norm", x) if config.pre_norm else x)
        x = g("Add", fed, x if adapted is None else g("Add", x, adapted))
        return x if config.pre_norm else self._norm(f"{name}.mlp_norm", x)

    def _mlp(self, name: str, x: Value) -> Value:
        inner, *gate = self._linear(f"{name}.mlp.up", x, 2 if self.config.gated else 1)
        inner = ACTIVATIONS[self.config.activation](self.g, inner)
        if gate:
            inner = self.g("Mul", inner, *gate)
        return self._linear(f"{name}.mlp.down", inner, rectified=not gate)[0]

    def _linear(self, name: str, x: Value, count: int = 1, rectified: bool = False) -> list[Value]:
        return self.arithmetic.linear(x, *layers_of(self.weights, name, count), rectified=rectified)

    def _norm(self, name: str, x: Value) -> Value:
        weight = self.weights[f"{name}.weight"]
        bias = self.weights.get(f"{name}.bias", np.zeros_like(weight))
        return self.g("LayerNormalization", x, weight, bias, epsilon=self.config.eps)

    def _bias(self, depth: int) -> Bias | None:
        config = self.config

        def by_distance(g: Graph, distances: Value) -> Value:
            return g("Gather", self._distances, g("Add", distances, config.positions), axis=2)

        def within_window(g: Graph, distances: Value) -> Value:
            near = g("LessOrEqual", g("Abs", distances), config.windows[depth])
            return g("Unsqueeze", g("Where", near, 0.0, -1e30), [0, 1])

        if config.relative_buckets:
            return by_distance
        return within_window if config.windows and config.windows[depth] is not None else None

    def _distance_table(self) -> np.ndarray:
        import torch

        from tercet.model.attention import distance_buckets

        table = self.weights["encoder.distances"]
        most = self.config.positions
        return table[distance_buckets(torch.arange(-most, most), len(table)).numpy()].T[None]

    def _rotate(self, x: Value, base: float) -> Value:
        g = self.g
        x = g("Unsqueeze", x, [1])
        positions = g("Unsqueeze", self.positions, [1])
        return g("Squeeze", g("RotaryEmbedding", x, positions, *self._turns(base)), [1])

    def _angles(self, base: float) -> tuple[np.ndarray, np.ndarray]:
        width = self.config.hidden // self.config.heads
        speeds = 1 / np.float32(base) ** (np.arange(0, width, 2, dtype=np.float32) / width)
        angles = np.arange(self.config.positions, dtype=np.float32)[:, None] * speeds
        return np.cos(angles), np.sin(angles)


class Sequences:
    """The parts of a graph that know where sequences start and stop.

    Neighbouring sequences of equal length form a block, which needs no padding and no mask. So a sequence meets the
    very same arithmetic in any batch, which int8 needs: a change in the last bit can flip a rounding, and flips add up.
    """

    def __init__(self, g: Graph, offsets: Value) -> None:
        self.g = g
        self.firsts = g("Slice", offsets, [0], [-1])
        self._ends = g("Slice", offsets, [1], [END])
        lengths = g("Sub", self._ends, self.firsts)
        # A block's edges lie wherever a sequence's length differs from that of the one before it.
        same = g("Equal", g("Concat", [0], lengths, axis=0), g("Concat", lengths, [0], axis=0))
        edges = g("Reshape", g("NonZero", g("Not", same)), [-1, 1])
        openers = g("Slice", edges, [0], [-1])
        self._blocks = g("Size", openers)
        self._starts = g("Gather", offsets, openers)
        self._lengths = g("Gather", lengths, openers)
        self._stops = g("Gather", offsets, g("Slice", edges, [1], [END]))

    def attend(self, qkv: list[Value], width: int, heads: int, bias: Bias | None = None) -> Value:
        """Attention within each sequence. The queries, keys, values and result are all [tokens, width]."""

        def block(g: Graph, parts: list[Value], length: Value) -> Value:
            if bias is not None:
                steps = g("Range", 0, g("Squeeze", length), 1)
                parts = [*parts, "", "", bias(g, g("Sub", steps, g("Unsqueeze", steps, [1])))]
            return g("Reshape", g("MultiHeadAttention", *parts, num_heads=heads), [-1, width])

        return self._by_block(qkv, width, block)

    def pooled(self, x: Value, width: int, taken: str) -> Value:
        """[tokens, width] to [sequences, width]: the `first` or `last` token's vector, or the `mean` or `max`."""
        if taken in ("first", "last"):
            return self.g("Gather", x, self.firsts if taken == "first" else self.g("Sub", self._ends, 1))
        return self._by_block([x], width, lambda g, parts, _: g(f"Reduce{taken.title()}", parts[0], [1], keepdims=0))

    def _by_block(
        self, arrays: list[Value], width: int, compute: Callable[[Graph, list[Value], Value], Value]
    ) -> Value:
        """`compute`'s results end to end. It gets each array's block as [sequences, length, width], and the length."""
        g = self.g
        body = Graph(self.g)
        index = body.input(g.name("block"), INT, [])
        going = body.input(g.name("going"), TensorProto.BOOL, [])
        start = body("Gather", self._starts, index)
        stop = body("Gather", self._stops, index)
        length = body("Gather", self._lengths, index)
        shape = body("Concat", [-1], length, [width], axis=0)
        parts = [body("Reshape", body("Slice", array, start, stop), shape) for array in arrays]
        done = g.name("done")
        more = body("SequenceInsert", done, compute(body, parts, length))
        body.inputs.append(helper.make_tensor_sequence_value_info(done, FLOAT, None))
        body.outputs.append(helper.make_tensor_value_info(body("Identity", going), TensorProto.BOOL, []))
        body.outputs.append(helper.make_tensor_sequence_value_info(more, FLOAT, None))
        results = g("Loop", self._blocks, "", g("SequenceEmpty"), body=body.proto())
        return g("Reshape", g("ConcatFromSequence", results, axis=0), [-1, width])
