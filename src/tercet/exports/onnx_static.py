"""A static student as an ONNX graph, for callers that have no Tercet. It takes an encoder's inputs."""

import numpy as np

from tercet.exports.graph import FLOAT, INT, Graph, Value
from tercet.inference.backends.onnx_backend import outputs_name, unbounded_name, vectors_name
from tercet.inference.static import BUCKETS, NORM_EPSILON, PAIR_FACTOR, pair_rows
from tercet.runs.manifest import Task
from tercet.runs.run import Arrays

DOUBLE = 11  # ONNX's number for the type


def student_graph(task: Task, weights: Arrays, marks: int) -> Graph:
    """Write what `inference/static.py` computes.

    Args:
        task: The student's.
        weights: Its saved arrays.
        marks: How many special tokens the tokenizer puts around a text.

    Returns:
        The graph. Of its inputs, it reads only `ids` and `offsets`.
    """
    g = Graph()
    ids, _, _ = (g.input(name, INT, ["tokens"]) for name in ("ids", "types", "positions"))
    offsets = g.input("offsets", INT, ["sequences_and_one"])
    g.input("task", INT, [])
    starts = g("Slice", offsets, [0], [-1])
    ends = g("Slice", offsets, [1], [np.iinfo(np.int64).max])

    def sums(values: Value) -> Value:
        """Over each text's tokens. The running sum is in double precision, so that no text's depends on the others."""
        running = g("Pad", g("CumSum", g("Cast", values, to=DOUBLE), 0), [1, 0, 0, 0])
        return g("Cast", g("Sub", g("Gather", running, ends), g("Gather", running, starts)), to=FLOAT)

    following = g("Pad", g("Slice", ids, [1], [np.iinfo(np.int64).max]), [0, 1])
    buckets = g("Mod", g("Add", g("Mul", ids, PAIR_FACTOR), following), BUCKETS)
    buckets = g("ScatterElements", buckets, g("Sub", ends, 1), g("Expand", BUCKETS, g("Shape", ends)))
    pairs = g("Gather", pair_rows(weights["pairs"], len(weights["familiar"])), buckets)
    pieces, pairs = (g("Cast", g("Gather", weights["table"], rows), to=FLOAT) for rows in (ids, pairs))
    total = sums(g("Add", pieces, pairs))
    size = g("Sqrt", g("Add", g("ReduceMean", g("Mul", total, total), [1]), NORM_EPSILON))
    hidden = g("Relu", g("Div", total, size))

    outputs = g("Gemm", hidden, weights["out.weight"], weights["out.bias"], transB=1)
    if task.type.bounds:
        g.output(unbounded_name(0), outputs, ["rows", 1])
        outputs = g("Clip", outputs, *task.type.bounds)
    g.output(outputs_name(0), outputs, ["rows", task.type.size])

    width = weights["table"].shape[1]
    own = g("Cast", g("Unsqueeze", g("Max", g("Sub", g("Sub", ends, starts), marks), 1), [1]), to=FLOAT)
    unfamiliar = g("Sub", 1.0, g("Div", sums(g("Gather", weights["familiar"][:, None], ids)), own))
    vectors = g("Concat", hidden, g("Mul", unfamiliar, float(np.sqrt(width))), axis=1)
    g.output(vectors_name(0), vectors, ["sequences", width + 1])
    return g
