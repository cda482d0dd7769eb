"""The parts of a graph that know where sequences start and stop.

Neighbouring sequences of equal length form a block, which needs no padding and no mask. So a sequence meets the very
same arithmetic in any batch, which int8 needs: a change in the last bit can flip a rounding, and the flips add up.
"""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper

from tercet.exports.graph import FLOAT, INT, Graph, Value

# [length, length] distances, key minus query, to [1, heads or 1, length, length]
Bias = Callable[[Graph, Value], Value]
END = np.iinfo(np.int64).max


class Sequences:
    def __init__(self, g: Graph, offsets: Value) -> None:
        self.g = g
        self.firsts = g("Slice", offsets, [0], [-1])
        lengths = g("Sub", g("Slice", offsets, [1], [END]), self.firsts)
        same = g("Equal", g("Concat", [0], lengths, axis=0), g("Concat", lengths, [0], axis=0))
        edges = g("Reshape", g("NonZero", g("Not", same)), [-1, 1])
        openers = g("Slice", edges, [0], [-1])
        self._blocks = g("Size", openers)
        self._starts, self._lengths = g("Gather", offsets, openers), g("Gather", lengths, openers)
        self._stops = g("Gather", offsets, g("Slice", edges, [1], [END]))

    def attend(self, qkv: list[Value], width: int, heads: int, bias: Bias | None = None) -> Value:
        """Three of [tokens, width] to one."""

        def block(g: Graph, parts: list[Value], length: Value) -> Value:
            if bias is not None:
                steps = g("Range", 0, g("Squeeze", length), 1)
                parts = [*parts, "", "", bias(g, g("Sub", steps, g("Unsqueeze", steps, [1])))]
            return g("Reshape", g("MultiHeadAttention", *parts, num_heads=heads), [-1, width])

        return self._by_block(qkv, width, block)

    def mean(self, x: Value, width: int) -> Value:
        return self._by_block([x], width, lambda g, parts, _: g("ReduceMean", parts[0], [1], keepdims=0))

    def _by_block(
        self, arrays: list[Value], width: int, compute: Callable[[Graph, list[Value], Value], Value]
    ) -> Value:
        """`compute`'s results end to end. It gets each array's block as [sequences, length, width], and the length."""
        g, body = self.g, Graph(self.g)
        index, going = body.input(g.name("block"), INT, []), body.input(g.name("going"), TensorProto.BOOL, [])
        start, stop, length = (body("Gather", known, index) for known in (self._starts, self._stops, self._lengths))
        shape = body("Concat", [-1], length, [width], axis=0)
        parts = [body("Reshape", body("Slice", array, start, stop), shape) for array in arrays]
        done = g.name("done")
        more = body("SequenceInsert", done, compute(body, parts, length))
        body.inputs.append(helper.make_tensor_sequence_value_info(done, FLOAT, None))
        body.outputs.append(helper.make_tensor_value_info(body("Identity", going), TensorProto.BOOL, []))
        body.outputs.append(helper.make_tensor_sequence_value_info(more, FLOAT, None))
        results = g("Loop", self._blocks, "", g("SequenceEmpty"), body=body.proto())
        return g("Reshape", g("ConcatFromSequence", results, axis=0), [-1, width])
