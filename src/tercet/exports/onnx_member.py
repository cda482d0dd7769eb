"""One member of a run as an ONNX graph: its encoder, and each of its tasks' pooling and head."""

from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from tercet.checkpoints.pooling import POOLINGS, Pooler
from tercet.exports.arithmetic import Exact
from tercet.exports.graph import INT, Graph, Value
from tercet.exports.onnx_encoder import ACTIVATIONS, END, Adapter, EncoderGraph, Sequences, exportable, layers_of
from tercet.inference.backends.onnx_backend import outputs_name, unbounded_name, vectors_name
from tercet.runs.manifest import Manifest
from tercet.runs.run import Arrays


def member_graph(arithmetic: Exact, manifest: Manifest, member: int, weights: Arrays) -> Graph:
    g = arithmetic.g
    config = exportable(manifest.encoder)
    tasks = [manifest.tasks[name] for name in manifest.members[member].tasks]
    ids, types, positions = (g.input(name, INT, ["tokens"]) for name in ("ids", "types", "positions"))
    sequences = Sequences(g, g.input("offsets", INT, ["sequences_and_one"]))
    chosen = g.input("task", INT, [])
    encoder = EncoderGraph(config, weights, arithmetic, sequences, positions)
    adapter = _projected_attention(encoder, chosen, len(tasks)) if manifest.encoder.projected_attention else None

    firsts_only = all(POOLINGS[task.pooling][0] == "first" for task in tasks)
    x = encoder.encode(encoder.embed(ids, types), adapter, sequences.firsts if firsts_only else None)
    for place, task in enumerate(tasks):
        taken, through_pooler = POOLINGS[task.pooling]
        vectors = x if firsts_only else sequences.pooled(x, config.hidden, taken)
        if through_pooler and manifest.encoder.pooler:
            vectors = _pooler(g, weights, manifest.encoder.pooler, vectors)
        ops = OnnxOps(g, weights, f"heads.{place}")
        outputs = task.output(ops, task.head.features(ops, Symbol(g, vectors)))
        if task.type.bounds:
            g.output(unbounded_name(place), outputs.value, ["rows", 1])
            outputs = outputs.apply("Clip", *task.type.bounds)
        g.output(outputs_name(place), outputs.value, ["rows", task.type.size])
        g.output(vectors_name(place), vectors, ["sequences", config.hidden])
    return g


def _pooler(g: Graph, weights: Arrays, pooler: Pooler, x: Value) -> Value:
    activations = ACTIVATIONS | {"tanh": lambda g, x: g("Tanh", x), "identity": lambda g, x: x}
    x = activations[pooler.activation](g, _dense(g, weights, "pooler", x))
    if pooler.norm_eps is None:
        return x
    return g(
        "LayerNormalization", x, weights["pooler.norm.weight"], weights["pooler.norm.bias"], epsilon=pooler.norm_eps
    )


def _dense(g: Graph, weights: Arrays, name: str, x: Value) -> Value:
    return Exact(g).linear(x, *layers_of(weights, name))[0]


@dataclass
class Symbol:
    """A tensor of the graph, with Python's operators."""

    g: Graph
    value: Value

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Symbol":
        inputs = (other.value if isinstance(other, Symbol) else other for other in others)
        return Symbol(self.g, self.g(operator, self.value, *inputs, **attributes))

    def _with(self, operator: str, other: Any) -> "Symbol":
        return self.apply(operator, other if isinstance(other, Symbol) else float(other))

    __add__ = __radd__ = partialmethod(_with, "Add")
    __mul__ = __rmul__ = partialmethod(_with, "Mul")
    __sub__ = partialmethod(_with, "Sub")
    __abs__ = partialmethod(apply, "Abs")


@dataclass
class OnnxOps:
    """What the heads of `recipe/heads.py` are written in."""

    g: Graph
    weights: Arrays
    prefix: str

    def linear(self, name: str, x: Symbol) -> Symbol:
        return Symbol(self.g, _dense(self.g, self.weights, f"{self.prefix}.{name}", x.value))

    def halves(self, x: Symbol) -> tuple[Symbol, Symbol]:
        # Every head runs on every batch, so an odd sequence at the end must do no harm.
        return x.apply("Slice", [0], [-1], [0], [2]), x.apply("Slice", [1], [END], [0], [2])

    def cosine(self, a: Symbol, b: Symbol) -> Symbol:
        return self.sum(self.normalize(a) * self.normalize(b))

    def sum(self, x: Symbol) -> Symbol:
        return x.apply("ReduceSum", [1])

    def normalize(self, x: Symbol) -> Symbol:
        return x.apply("Div", x.apply("ReduceL2", [1]).apply("Max", 1e-8))

    def concat(self, *parts: Symbol) -> Symbol:
        return parts[0].apply("Concat", *parts[1:], axis=1)

    def sigmoid(self, x: Symbol) -> Symbol:
        return x.apply("Sigmoid")

    def dropout(self, x: Symbol) -> Symbol:
        return x

    def prepend_zero(self, x: Symbol) -> Symbol:
        return x.apply("Pad", [0, 1, 0, 0])


def _projected_attention(encoder: EncoderGraph, chosen: Value, tasks: int) -> Adapter:
    """As `ProjectedAttention`, with the weights of the task that the caller chose. They stay in fp32."""
    g = encoder.g
    width = len(encoder.weights["adapters.0.down.weight"])

    def layers(name: str, count: int = 1) -> list[tuple[Value, Value]]:
        by_task = [layers_of(encoder.weights, f"adapters.{task}.{name}", count) for task in range(tasks)]
        stacked = [
            (np.stack([w.T for w, _ in same]), np.stack([b for _, b in same])) for same in zip(*by_task, strict=True)
        ]
        return [(g("Gather", weight, chosen), g("Gather", bias, chosen)) for weight, bias in stacked]

    def linear(x: Value, layer: tuple[Value, Value]) -> Value:
        return g("Add", g("MatMul", x, layer[0]), layer[1])

    (down,) = layers("down")
    (up,) = layers("up")

    def adapter(depth: int, x: Value) -> Value:
        narrow = linear(x, down)
        qkv = [linear(narrow, layer) for layer in layers(f"qkv.{depth}", 3)]
        return g("Gelu", linear(encoder.sequences.attend(qkv, width, encoder.config.heads), up))

    return adapter
