"""A graph's linear layers and word table: exact, or in int8."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.exports.graph import FLOAT, Graph, Value

Linear = tuple[np.ndarray, np.ndarray | None]  # a weight, [outputs, inputs], and its bias
Place = tuple[int, tuple[int, ...]]
# The least scale, so that nothing is divided by zero.
TINY = 1e-12
# Which of the 255 steps stands for zero in an activation function's output, which is hardly ever far below zero.
# Less leaves more steps for the positive values.
RECTIFIED_ZERO = 24


def place(layers: tuple[Linear, ...]) -> Place:
    """A key that tells layers apart by where their weights lie in memory, since ALBERT's layers share theirs."""
    weight, _ = layers[0]
    return weight.ctypes.data, weight.shape


class Exact:
    """Adds lookups and linear layers to a graph, in fp32."""

    def __init__(self, g: Graph) -> None:
        self.g = g
        self._stored: dict[Place, Any] = {}

    def lookup(self, table: np.ndarray, ids: Value) -> Value:
        return self.g("Gather", table, ids)

    def linear(self, x: Value, *layers: Linear, rectified: bool = False) -> list[Value]:
        """Several layers on one input, which is `rectified` if an activation function made it."""
        weights = self._once(layers, lambda: [weight.T for weight, _ in layers])
        return self._biased([self.g("MatMul", x, weight) for weight in weights], layers)

    def _biased(self, products: list[Value], layers: tuple[Linear, ...]) -> list[Value]:
        # Given a flat bias, ONNX Runtime fuses it into the next operator, with a kernel that is slower than the two.
        pairs = zip(products, layers, strict=True)
        return [x if bias is None else self.g("Add", x, bias[None]) for x, (_, bias) in pairs]

    def _once(self, layers: tuple[Linear, ...], convert: Callable[[], Any]) -> Any:
        if place(layers) not in self._stored:
            self._stored[place(layers)] = convert()
        return self._stored[place(layers)]


class Measuring(Exact):
    """Also gives, as outputs of the graph, the size of each channel that a linear layer reads."""

    def __init__(self, g: Graph) -> None:
        super().__init__(g)
        self.places: dict[Value, Place] = {}

    def linear(self, x: Value, *layers: Linear, rectified: bool = False) -> list[Value]:
        name = self.g.name("sizes")
        self.places[name] = place(layers)
        self.g.output(name, self.g("ReduceL2", x, [0], keepdims=0), [layers[0][0].shape[1]])
        return super().linear(x, *layers)


class Int8(Exact):
    """Each token and each output channel has its own scale, so nothing is ever clipped or depends on the batch."""

    def __init__(self, g: Graph, sizes: dict[Place, np.ndarray]) -> None:
        super().__init__(g)
        self.sizes = sizes

    def lookup(self, table: np.ndarray, ids: Value) -> Value:
        g = self.g
        scales = np.maximum(np.abs(table).max(axis=1, keepdims=True), TINY) / 127
        rows = g("Gather", np.rint(table / scales).astype(np.int8), ids)
        return g("Mul", g("Cast", rows, to=FLOAT), g("Gather", scales, ids))

    def linear(self, x: Value, *layers: Linear, rectified: bool = False) -> list[Value]:
        g = self.g
        zero = RECTIFIED_ZERO if rectified else 128
        balance = np.float32(1) if rectified else self._balance(layers)
        weights = self._once(layers, lambda: [quantise(weight / balance) for weight, _ in layers])
        if not rectified:
            x = g("Mul", x, balance)
        # Each token's scale is the smallest at which both its largest and its smallest value fit.
        above = g("Mul", g("ReduceMax", x, [1], keepdims=0), 1 / (255 - zero))
        below = g("Mul", g("ReduceMin", x, [1], keepdims=0), -1 / zero)
        scales = g("Max", above, below, TINY)
        rounded = g("QuantizeLinear", x, scales, g("Expand", np.uint8(zero), g("Shape", scales)), axis=0)
        scales = g("Unsqueeze", scales, [1])
        products = [g("MatMulIntegerToFloat", rounded, steps, 1.0, size, np.uint8(zero)) for steps, size in weights]
        return self._biased([g("Mul", product, scales) for product in products], layers)

    def _balance(self, layers: tuple[Linear, ...]) -> np.ndarray:
        """What to multiply each input channel by, and divide its weights by, so that neither stands far out.

        One large channel would use up the steps of all the others (SmoothQuant: Xiao et al., 2023).
        """
        inputs = self.sizes[place(layers)]
        weights = np.linalg.norm(np.concatenate([w for w, _ in layers]), axis=0)
        # A channel that is quiet in the sample may not be so elsewhere, so none counts as smaller than the median.
        return np.sqrt(np.maximum(weights, TINY) / np.maximum(inputs, np.median(inputs) + TINY))


def quantise(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Int8 [inputs, outputs], and each output's scale.

    Without VNNI, x86 adds each two neighbouring products in 16 bits, and saturates. The usual cure halves every weight.
    It is enough that two neighbours add up to at most 128, since 128 x 255 fits, and that keeps more precision.
    """
    neighbours = np.abs(weight[:, 1:] + weight[:, :-1]).max(axis=1, initial=TINY)
    scales = np.maximum(np.abs(weight).max(axis=1), neighbours) / 127
    return np.rint(weight / scales[:, None]).astype(np.int8).T, scales
