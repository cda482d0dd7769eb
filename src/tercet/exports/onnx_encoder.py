"""The packed encoder of `model/encoder.py`, as an ONNX graph."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.checkpoints.architecture import Architecture
from tercet.exports.arithmetic import Exact, Linear
from tercet.exports.graph import Graph, Value
from tercet.exports.sequences import Bias, Sequences
from tercet.runs.run import Arrays

ACTIVATIONS: dict[str, Callable[[Graph, Value], Value]] = {
    "gelu": lambda g, x: g("Gelu", x),
    "gelu_new": lambda g, x: g("Gelu", x, approximate="tanh"),
    "gelu_pytorch_tanh": lambda g, x: g("Gelu", x, approximate="tanh"),
    "relu": lambda g, x: g("Relu", x),
    "silu": lambda g, x: g("Mul", x, g("Sigmoid", x)),
}
Beside = Callable[[int, Value], Value]  # a task's own addition to a layer, from the layer's input


def layers_of(weights: Arrays, name: str, count: int = 1) -> list[Linear]:
    """The linear layer of that name, or the `count` layers that are stacked in it."""
    bias = weights.get(f"{name}.bias")
    biases: Any = [None] * count if bias is None else np.split(bias, count)
    return list(zip(np.split(weights[f"{name}.weight"], count), biases, strict=True))


class EncoderGraph:
    def __init__(
        self, shape: Architecture, weights: Arrays, arithmetic: Exact, sequences: Sequences, positions: Value
    ) -> None:
        self.g, self.shape, self.weights = arithmetic.g, shape, weights
        self.arithmetic, self.sequences, self.positions = arithmetic, sequences, positions
        self._turns = functools.cache(self._angles)
        self._distances = self._distance_table() if shape.relative_buckets else None

    def embed(self, ids: Value, types: Value) -> Value:
        g, shape, weights = self.g, self.shape, self.weights
        x = self.arithmetic.lookup(weights["encoder.words.weight"], ids)
        if not shape.rotary:
            x = g("Add", x, g("Gather", weights["encoder.positions.weight"][shape.first_position :], self.positions))
        if shape.token_types:
            x = g("Add", x, g("Gather", weights["encoder.types.weight"], g("Min", types, shape.token_types - 1)))
        x = self._norm("encoder.norm", x)
        return self._linear("encoder.widen", x)[0] if "encoder.widen.weight" in weights else x

    def encode(self, x: Value, beside: Beside | None, only: Value | None) -> Value:
        """Every token's vector, or only those of the tokens named."""
        for depth in range(self.shape.layers):
            last = depth == self.shape.layers - 1
            x = self._layer(depth, x, beside(depth, x) if beside else None, only if last else None)
        return self._norm("encoder.final_norm", x) if self.shape.pre_norm else x

    def _layer(self, depth: int, x: Value, beside: Value | None, only: Value | None) -> Value:
        g, shape, name = self.g, self.shape, f"encoder.layers.{depth}"
        before = self._norm(f"{name}.attention_norm", x) if shape.pre_norm and depth else x
        qkv = self._linear(f"{name}.qkv", before, 3)
        if shape.rotary:
            qkv[:2] = [self._rotate(part, shape.rotary[depth]) for part in qkv[:2]]
        context = self.sequences.attend(qkv, shape.hidden, shape.heads, self._bias(depth))
        if only is not None:
            x, context, beside = g("Gather", x, only), g("Gather", context, only), beside and g("Gather", beside, only)
        x = g("Add", *self._linear(f"{name}.mix", context), x)
        x = x if shape.pre_norm else self._norm(f"{name}.attention_norm", x)

        fed = self._feed_forward(name, self._norm(f"{name}.feed_norm", x) if shape.pre_norm else x)
        x = g("Add", fed, x if beside is None else g("Add", x, beside))
        return x if shape.pre_norm else self._norm(f"{name}.feed_norm", x)

    def _feed_forward(self, name: str, x: Value) -> Value:
        inner, *gate = self._linear(f"{name}.up", x, 2 if self.shape.gated else 1)
        inner = ACTIVATIONS[self.shape.activation](self.g, inner)
        return self._linear(f"{name}.down", self.g("Mul", inner, *gate) if gate else inner, rectified=not gate)[0]

    def _linear(self, name: str, x: Value, count: int = 1, rectified: bool = False) -> list[Value]:
        return self.arithmetic.linear(x, *layers_of(self.weights, name, count), rectified=rectified)

    def _norm(self, name: str, x: Value) -> Value:
        weight = self.weights[f"{name}.weight"]
        bias = self.weights.get(f"{name}.bias", np.zeros_like(weight))
        return self.g("LayerNormalization", x, weight, bias, epsilon=self.shape.eps)

    def _bias(self, depth: int) -> Bias | None:
        shape = self.shape

        def by_distance(g: Graph, distances: Value) -> Value:
            return g("Gather", self._distances, g("Add", distances, shape.positions), axis=2)

        def within_window(g: Graph, distances: Value) -> Value:
            near = g("LessOrEqual", g("Abs", distances), shape.windows[depth])
            return g("Unsqueeze", g("Where", near, 0.0, -1e30), [0, 1])

        if shape.relative_buckets:
            return by_distance
        return within_window if shape.windows and shape.windows[depth] is not None else None

    def _distance_table(self) -> np.ndarray:
        import torch

        from tercet.model.positions import distance_buckets

        table, most = self.weights["encoder.distances"], self.shape.positions
        return table[distance_buckets(torch.arange(-most, most), len(table)).numpy()].T[None]

    def _rotate(self, x: Value, base: float) -> Value:
        g = self.g
        x, positions = g("Unsqueeze", x, [1]), g("Unsqueeze", self.positions, [1])
        return g("Squeeze", g("RotaryEmbedding", x, positions, *self._turns(base)), [1])

    def _angles(self, base: float) -> tuple[np.ndarray, np.ndarray]:
        width = self.shape.hidden // self.shape.heads
        speeds = 1 / np.float32(base) ** (np.arange(0, width, 2, dtype=np.float32) / width)
        angles = np.arange(self.shape.positions, dtype=np.float32)[:, None] * speeds
        return np.cos(angles), np.sin(angles)
