"""One member of a run as an ONNX graph: its encoder, and each of its tasks' pooling and head."""

import numpy as np

from tercet.data.task_types import Regression
from tercet.exports.arithmetic import Exact
from tercet.exports.graph import INT, Graph, Value
from tercet.exports.lookalikes import packed_shape
from tercet.exports.onnx_encoder import Beside, EncoderGraph, layers_of
from tercet.exports.sequences import END, Sequences
from tercet.inference.onnx_backend import outputs_name, vectors_name
from tercet.runs.manifest import DIFFERENCE_COSINE, Manifest, Task
from tercet.runs.run import Arrays


def member_graph(arithmetic: Exact, manifest: Manifest, member: int, weights: Arrays) -> Graph:
    """`weights` are under the packed encoder's names."""
    g, shape = arithmetic.g, packed_shape(manifest.encoder)
    tasks = [manifest.tasks[name] for name in manifest.members[member].tasks]
    ids, types, positions = (g.input(name, INT, ["tokens"]) for name in ("ids", "types", "positions"))
    sequences, chosen = Sequences(g, g.input("offsets", INT, ["sequences_and_one"])), g.input("task", INT, [])
    encoder = EncoderGraph(shape, weights, arithmetic, sequences, positions)
    beside = _projected_attention(encoder, chosen, len(tasks)) if manifest.encoder.projected_attention else None

    averaged = any(task.pooling == "mean" for task in tasks)
    x = encoder.encode(encoder.embed(ids, types), beside, None if averaged else sequences.firsts)
    for place, task in enumerate(tasks):
        if task.pooling == "mean":
            vectors = sequences.mean(x, shape.hidden)
        else:
            vectors = g("Gather", x, sequences.firsts) if averaged else x
        if task.pooling == "cls" and manifest.encoder.pooler:
            vectors = g("Tanh", _dense(g, weights, "pooler", vectors))
        g.output(outputs_name(place), _head(g, weights, f"heads.{place}", task, vectors), ["rows", task.kind.size])
        g.output(vectors_name(place), vectors, ["sequences", shape.hidden])
    return g


def _dense(g: Graph, weights: Arrays, name: str, x: Value) -> Value:
    return Exact(g).linear(x, *layers_of(weights, name))[0]


def _head(g: Graph, weights: Arrays, name: str, task: Task, x: Value) -> Value:
    """As `model/heads.py`."""
    kind = task.kind
    if task.pair == "projected-cosine":
        x = _dense(g, weights, f"{name}.projection", x)
    if task.pair not in ("cross", "joined"):
        x = g("Div", x, g("Max", g("ReduceL2", x, [1]), 1e-8))
    if task.pair != "cross":
        # Every head runs on every batch, so an odd sequence at the end must do no harm.
        x = _pair_features(g, task, g("Slice", x, [0], [-1], [0], [2]), g("Slice", x, [1], [END], [0], [2]))
    if isinstance(kind, Regression) and task.pair.endswith("cosine") and task.cosine_scale == "sigmoid":
        return g("Add", g("Mul", g("Sigmoid", x), float(kind.high - kind.low)), float(kind.low))
    x = _dense(g, weights, f"{name}.out", x)
    if isinstance(kind, Regression) and task.scale_scores:
        return g("Add", g("Mul", x, float(kind.std)), float(kind.mean))
    return g("Pad", x, [0, 1, 0, 0]) if task.single_logit else x


def _pair_features(g: Graph, task: Task, a: Value, b: Value) -> Value:
    if task.pair == "joined":
        return g("Concat", a, b, axis=1)
    cosine = g("ReduceSum", g("Mul", a, b), [1])
    if task.pair == "difference":
        return g("Concat", a, b, g("Abs", g("Sub", a, b)), g("Mul", cosine, DIFFERENCE_COSINE), axis=1)
    return cosine


def _projected_attention(encoder: EncoderGraph, chosen: Value, tasks: int) -> Beside:
    """As `model/projected_attention.py`, with the weights of the task that the caller chose. They stay in fp32."""
    g = encoder.g
    width = len(encoder.weights["adapters.0.down.weight"])

    def layers(name: str, count: int = 1) -> list[tuple[Value, Value]]:
        by_task = [layers_of(encoder.weights, f"adapters.{task}.{name}", count) for task in range(tasks)]
        stacked = [
            (np.stack([w.T for w, _ in same]), np.stack([b for _, b in same])) for same in zip(*by_task, strict=True)
        ]  # type: ignore[misc]
        return [(g("Gather", weight, chosen), g("Gather", bias, chosen)) for weight, bias in stacked]

    def linear(x: Value, layer: tuple[Value, Value]) -> Value:
        return g("Add", g("MatMul", x, layer[0]), layer[1])

    (down,), (up,) = layers("down"), layers("up")

    def beside(depth: int, x: Value) -> Value:
        narrow = linear(x, down)
        qkv = [linear(narrow, layer) for layer in layers(f"qkv.{depth}", 3)]
        return g("Gelu", linear(encoder.sequences.attend(qkv, width, encoder.shape.heads), up))

    return beside
