"""Rounding a matrix to bytes, in the layouts that `int8_tile.py` reads, and multiplying two such matrices.

A rounded matrix is one array, which `parts_of` cuts into its words, its scales and its offsets. There is a scale and
an offset for each line: each row or each column, whichever is not summed over. A left operand's offset is the byte
that stands for zero. A right operand's is a number to add to that column of the product.

The words along a row take every sixteenth of `BLOCK` numbers, which needs no shuffling. Both operands do so, and the
order within a sum does not matter. Each function does one of several even `parts` of its work.
"""

from typing import Any

import numpy as np
from numba import njit

from tercet.model.kernels.cpu.int8_tile import LARGEST, PANEL, ROWS, TOP, as_byte, as_words, column_sums, tile
from tercet.model.kernels.cpu.simd import (
    LANES,
    broadcast,
    copysign,
    first,
    full,
    lane_maximum,
    lane_sum,
    load,
    maximum,
    minimum,
    nearest,
    store,
)

Array = np.ndarray
BLOCK = 4 * LANES  # the widths of a layer are multiples of this
TINY = 1e-30  # the least scale, for a line of zeros
CACHED_WORDS = 1 << 16  # of the right operand at a time: 256 kB, which stay in a core's second cache

inner = njit(error_model="numpy")


def rounded_size(lines: int, depth: int) -> int:
    """The floats that hold a rounded matrix, whose lines are `depth` numbers long."""
    return lines * (depth // 4 + 2)


@inner
def parts_of(rounded: Array, lines: int) -> tuple[Array, Array, Array]:
    return rounded[: -2 * lines], rounded[-2 * lines : -lines], rounded[-lines:]


@inner
def _even(part: Any, parts: int, count: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


@njit(forceinline=True)
def _scale_and_zero(low: Any, high: Any) -> tuple[Any, Any]:
    """For a left operand. Zero must be exact, or the many tiny gradients would all err the same way."""
    scale = maximum((maximum(high, 0.0) - minimum(low, 0.0)) / (TOP - 1), TINY)
    return scale, nearest((0 - minimum(low, 0.0)) / scale)


@inner
def round_rows(part: Any, parts: int, out: Array, source: Array, centres: Array, factors: Array) -> None:
    """`(source[rows, width] - centres) * factors` as a left operand, summed along its rows."""
    width = len(factors)
    rows = len(source) // width
    words, scales, zeros = parts_of(out, rows)
    line = np.empty(width, np.float32)
    for row in _even(part, parts, rows):
        low = high = full(0.0)
        for column in range(0, width, 2 * LANES):
            at = row * width + column
            a = (load(source, at) - load(centres, column)) * load(factors, column)
            b = (load(source, at + LANES) - load(centres, column + LANES)) * load(factors, column + LANES)
            store(line, column, a)
            store(line, column + LANES, b)
            low = minimum(low, minimum(a, b))
            high = maximum(high, maximum(a, b))
        scale, zero = _scale_and_zero(0 - lane_maximum(0 - low), lane_maximum(high))
        scales[row] = first(scale)
        zeros[row] = first(zero)
        per_unit = 1 / scale
        for column in range(0, width, BLOCK):
            store(words, (row * width + column) // 4, _words(line, column, LANES, per_unit, zero))


@njit(forceinline=True)
def _words(source: Array, at: int, stride: int, factor: Any, offset: Any) -> Any:
    """Four vectors that lie `stride` apart, times a factor plus an offset, as words."""
    a = as_byte(load(source, at) * factor + offset)
    b = as_byte(load(source, at + stride) * factor + offset)
    c = as_byte(load(source, at + 2 * stride) * factor + offset)
    d = as_byte(load(source, at + 3 * stride) * factor + offset)
    return as_words(a, b, c, d)


@inner
def round_columns(part: Any, parts: int, out: Array, source: Array, left: np.bool_, sums: Array) -> None:
    """`source[rows, width]` as either operand, summed down its columns, in panels. `sums` gets the columns' sums.

    A right operand is rounded around its columns' means, which are its offsets.
    """
    width = len(sums)
    rows = len(source) // width
    words, scales, offsets = parts_of(out, width)
    for panel in _even(part, parts, width // PANEL):
        for column in range(panel * PANEL, (panel + 1) * PANEL, LANES):
            low = high = load(source, column)
            total = full(0.0)
            for row in range(0, rows, 2):
                a = load(source, row * width + column)
                b = load(source, (row + 1) * width + column)
                low = minimum(low, minimum(a, b))
                high = maximum(high, maximum(a, b))
                total = total + (a + b)
            if left:
                scale, offset = _scale_and_zero(low, high)
                zero = offset
            else:
                offset = total / rows
                # The mean's own rounding error must not carry a byte out of range, where a column is constant.
                reach = maximum(maximum(high - offset, offset - low), copysign(offset, 1.0) * 1e-3)
                scale = maximum(reach / LARGEST, TINY)
                zero = (0 - offset) / scale
            store(sums, column, total)
            store(scales, column, scale)
            store(offsets, column, offset)
            per_unit = 1 / scale
            to = panel * PANEL * (rows // 4) + column % PANEL
            for row in range(0, rows, 4):
                store(words, to + row // 4 * PANEL, _words(source, row * width + column, width, per_unit, zero))


@inner
def round_weight_rows(
    part: Any, parts: int, out: Array, weight: Array, bias: Array, centres: Array, factors: Array
) -> None:
    """`weight[outputs, inputs] * factors` as a right operand, summed over the inputs.

    Its offsets are what the layer gives for the input `centres`, with any `bias`.
    """
    width = len(factors)
    outputs = len(weight) // width
    depth = width // 4
    words, scales, offsets = parts_of(out, outputs)
    line = np.empty(width, np.float32)
    unturned = np.empty(PANEL * depth, np.float32)
    for panel in _even(part, parts, outputs // PANEL):
        for row in range(panel * PANEL, (panel + 1) * PANEL):
            high = at_centre = full(0.0)
            for column in range(0, width, 2 * LANES):
                a = load(weight, row * width + column)
                b = load(weight, row * width + column + LANES)
                at_centre = at_centre + (a * load(centres, column) + b * load(centres, column + LANES))
                a = a * load(factors, column)
                b = b * load(factors, column + LANES)
                store(line, column, a)
                store(line, column + LANES, b)
                high = maximum(high, maximum(copysign(a, 1.0), copysign(b, 1.0)))
            scale = maximum(lane_maximum(high) / LARGEST, TINY)
            scales[row] = first(scale)
            offsets[row] = first(lane_sum(at_centre)) + (bias[row] if len(bias) else 0)
            per_unit = 1 / scale
            for column in range(0, width, BLOCK):
                store(unturned, row % PANEL * depth + column // 4, _words(line, column, LANES, per_unit, full(0.0)))
        for step in range(depth):  # turn the words, so that the rows lie across the panel
            for row in range(PANEL):
                words[np.uint64((panel * depth + step) * PANEL + row)] = unturned[np.uint64(row * depth + step)]


@inner
def measure_weight_columns(part: Any, parts: int, largest: Array, weight: Array, factors: Array) -> None:
    """`largest[parts, inputs]` gets the largest size in each column, of this part's rows of `factors * weight`."""
    width = len(weight) // len(factors)
    own = largest[part * width : (part + 1) * width]
    own[:] = 0
    for block in _even(part, parts, len(factors) // BLOCK):
        for row in range(block * BLOCK, (block + 1) * BLOCK):
            factor = broadcast(factors, row)
            for column in range(0, width, LANES):
                size = copysign(load(weight, row * width + column) * factor, 1.0)
                store(own, column, maximum(load(own, column), size))


@inner
def round_weight_columns(part: Any, parts: int, out: Array, weight: Array, factors: Array, largest: Array) -> None:
    """`factors * weight[outputs, inputs]` as a right operand, summed over the outputs, once it has been measured."""
    outputs = len(factors)
    width = len(weight) // outputs
    words, scales, offsets = parts_of(out, width)
    per_unit = np.empty(width, np.float32)
    for column in range(0, width, LANES):
        scale = full(TINY)
        for other in range(parts):
            scale = maximum(scale, load(largest, other * width + column) / LARGEST)
        store(per_unit, column, 1 / scale)
        if part == 0:
            store(scales, column, scale)
            store(offsets, column, full(0.0))
    for block in _even(part, parts, outputs // BLOCK):
        for lane in range(LANES):
            row = block * BLOCK + lane
            for column in range(0, width, LANES):
                at = row * width + column
                unit = load(per_unit, column)
                a = as_byte(load(weight, at) * broadcast(factors, row) * unit)
                b = as_byte(load(weight, at + 16 * width) * broadcast(factors, row + 16) * unit)
                c = as_byte(load(weight, at + 32 * width) * broadcast(factors, row + 32) * unit)
                d = as_byte(load(weight, at + 48 * width) * broadcast(factors, row + 48) * unit)
                step = column // PANEL * (outputs // 4) + block * LANES + lane
                store(words, step * PANEL + column % PANEL, as_words(a, b, c, d))


@inner
def multiply(part: Any, parts: int, out: Array, left: Array, right: Array, columns: int, row_sums: Array) -> None:
    """out[rows, columns] = left @ right, plus the right's offsets.

    With `row_sums`, `left` is in panels, from `round_columns`, and each row takes the offsets so many times.
    """
    rows = len(out) // columns
    left_words, left_scales, zeros = parts_of(left, rows)
    right_words, scales, offsets = parts_of(right, columns)
    depth = len(left_words) // rows
    in_panels = len(row_sums) > 0
    down, along = (1, PANEL) if in_panels else (depth, 1)
    panels = columns // PANEL
    blocks = -(-panels // max(1, CACHED_WORDS // (PANEL * depth)))
    products = np.empty(ROWS * PANEL, np.float32)
    sums = np.empty(columns, np.float32)

    summed = -1
    for task in _even(part, parts, blocks * (rows // ROWS)):
        block, top = divmod(task * ROWS, rows)
        own = _even(block, blocks, panels)
        if block != summed:
            summed = block
            for panel in own:
                column_sums(sums, panel * PANEL, right_words, panel * PANEL * depth, depth)
        at = top // PANEL * PANEL * depth + top % PANEL if in_panels else top * depth
        for panel in own:
            tile(products, left_words, at, down, along, right_words, panel * PANEL * depth, depth)
            for row in range(top, top + ROWS):
                scale = broadcast(left_scales, row)
                zero = broadcast(zeros, row)
                times = broadcast(row_sums, row) if in_panels else full(1.0)
                for lane in range(0, PANEL, LANES):
                    column = panel * PANEL + lane
                    exact = load(products, (row - top) * PANEL + lane) - zero * load(sums, column)
                    result = exact * scale * load(scales, column) + times * load(offsets, column)
                    store(out, row * columns + column, result)
