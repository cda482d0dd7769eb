"""Attention on packed rows, one head of one sequence at a time, so that it all stays in a core's cache.

Sixteen queries lie across a vector's lanes and the keys run down the rows. The softmax then needs no sum across lanes
and no mask for padding. The backward pass works the weights out again, and hashes the same dropout.
"""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from tercet.model.attention import DistanceBias, distance_buckets
from tercet.model.kernels.attention import FastAttention
from tercet.model.kernels.cpu.compiling import driver, flat, in_parallel, kernel
from tercet.model.kernels.cpu.simd import FEATURES, LANES, broadcast, exp, full, kept, load, maximum, store
from tercet.model.packed import Packed

Array = np.ndarray
ROWS_AT_ONCE = 8 if "+avx512f" in FEATURES else 4  # in a product: as many as the registers hold the sums of


class FusedAttention(FastAttention):
    def attend(self, qkv: Tensor, batch: Packed, bias: DistanceBias | None, dropout: float) -> Tensor:
        if qkv.shape[-1] % LANES:
            return super().attend(qkv, batch, bias, dropout)
        # One table, by the query's place less the key's, holds both MPNet's bias and ModernBERT's window.
        by_distance = torch.zeros(self.heads, 2 * batch.longest + LANES)
        if bias is not None or self.window is not None:
            distances = batch.longest - torch.arange(by_distance.shape[1])
            if bias is not None:
                by_distance = bias.table.index_select(0, distance_buckets(distances, len(bias.table))).T.contiguous()
            if self.window is not None:
                by_distance = by_distance.masked_fill(distances.abs() > self.window, -1e30)
        seed = int(torch.randint(1 << 32, ())) if dropout else 0
        return _Attend.apply(qkv.contiguous(), by_distance, batch.host_offsets, dropout, seed)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, bias: Tensor, offsets: Array, dropout: float, seed: int) -> Tensor:
        tokens, _, heads, width = qkv.shape
        out, ctx.rest = qkv.new_empty(tokens, heads * width), (offsets, heads, width, float(dropout), seed)
        ctx.save_for_backward(qkv, bias)
        in_parallel(_spread, flat(qkv), flat(bias), flat(out)[:0], flat(out), flat(bias)[:0], *ctx.rest)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (qkv, bias), learns = ctx.saved_tensors, ctx.needs_input_grad[1]
        to_qkv, to_bias = torch.empty_like(qkv), bias.new_zeros(torch.get_num_threads() * learns, *bias.shape)
        in_parallel(_spread, flat(qkv), flat(bias), flat(grad.contiguous()), flat(to_qkv), flat(to_bias), *ctx.rest)
        return to_qkv, to_bias.sum(0) if learns else None, None, None, None


@driver
def _spread(
    parts: int, qkv: Array, bias: Array, grad: Array, out: Array, to_bias: Array, offsets: Array,
    heads: int, width: int, dropout: float, seed: int,
) -> None:  # fmt: skip
    for part in prange(parts):
        _attend(np.int64(part), parts, qkv, bias, grad, out, to_bias, offsets, heads, width, dropout, seed)


@kernel
def _attend(
    part: Any, parts: int, qkv: Array, bias: Array, grad: Array, out: Array, to_bias: Array, offsets: Array,
    heads: int, width: int, dropout: float, seed: int,
) -> None:  # fmt: skip
    """With an empty `grad`, `out` gets the context. Otherwise it gets the gradient of `qkv`."""
    hidden, span = heads * width, len(bias) // heads
    longest, backward = (span - LANES) // 2, len(grad) > 0
    scale, boost, threshold = 1 / np.sqrt(width), 1 / (1 - dropout), int(dropout * 2.0**32)
    # Places in one scratch array: [keys, width] four times, [keys, lanes] twice, and a block's own.
    keys, block = longest * width, LANES * width
    k, v, to_k, to_v, p = 0 * keys, keys, 2 * keys, 3 * keys, 4 * keys
    to_p, q = p + longest * LANES, p + 2 * longest * LANES
    g, turned, result = q + block, q + 2 * block, q + 3 * block
    s = np.zeros(result + block, np.float32)

    for task in range(part, (len(offsets) - 1) * heads, parts):
        head, start = task % heads, int(offsets[task // heads])
        n, at = offsets[task // heads + 1] - start, start * 3 * hidden + head * width
        _fetch(s, k, qkv, at + hidden, 3 * hidden, n, width)
        _fetch(s, v, qkv, at + 2 * hidden, 3 * hidden, n, width)
        for first in range(0, n, LANES):
            count, own = min(LANES, n - first), (start + first) * hidden + head * width
            distance = head * span + longest + first
            counter = seed + ((start + first) * heads + head * LANES) * longest
            _fetch(s, q, qkv, at + first * 3 * hidden, 3 * hidden, count, width)
            _turn(s, turned, q, count, width)
            _product(s, p, k, width, 1, turned, n, LANES, width, False)
            top, total = full(-3e38), full(0.0)
            for j in range(n):
                scores = load(s, p + j * LANES) * scale + load(bias, distance - j)
                store(s, p + j * LANES, scores)
                top = maximum(top, scores)
            for j in range(n):
                odds = exp(load(s, p + j * LANES) - top)
                store(s, p + j * LANES, odds)
                total = total + odds
            share = 1 / total
            if not backward:
                for j in range(n):
                    store(
                        s, p + j * LANES, kept(counter + j * LANES, threshold, load(s, p + j * LANES) * (share * boost))
                    )
                _product(s, result, p, 1, LANES, v, count, width, n, False)
                _put(out, own, hidden, s, result, count, width, 1.0)
                continue

            _fetch(s, g, grad, own, hidden, count, width)
            _turn(s, turned, g, count, width)
            _product(s, to_p, v, width, 1, turned, n, LANES, width, False)
            mean = full(0.0)
            for j in range(n):
                slope = kept(counter + j * LANES, threshold, load(s, to_p + j * LANES) * boost)
                store(s, to_p + j * LANES, slope)
                mean = mean + slope * (load(s, p + j * LANES) * share)
            for j in range(n):
                weights = load(s, p + j * LANES) * share
                to_scores = weights * (load(s, to_p + j * LANES) - mean)
                store(s, to_p + j * LANES, to_scores)
                store(s, p + j * LANES, kept(counter + j * LANES, threshold, weights * boost))
                if len(to_bias):
                    place = part * len(bias) + distance - j
                    store(to_bias, place, load(to_bias, place) + to_scores)
            _product(s, result, to_p, 1, LANES, k, count, width, n, False)
            _put(out, at + first * 3 * hidden, 3 * hidden, s, result, count, width, scale)
            _product(s, to_k, to_p, LANES, 1, q, n, width, count, first > 0)
            _product(s, to_v, p, LANES, 1, g, n, width, count, first > 0)
        if backward:
            _put(out, at + hidden, 3 * hidden, s, to_k, n, width, scale)
            _put(out, at + 2 * hidden, 3 * hidden, s, to_v, n, width, 1.0)


@njit
def _fetch(s: Array, to: int, source: Array, at: int, stride: int, rows: int, width: int) -> None:
    for row in range(rows):
        for column in range(0, width, LANES):
            store(s, to + row * width + column, load(source, at + row * stride + column))


@njit
def _put(target: Array, to: int, stride: int, s: Array, at: int, rows: int, width: int, factor: float) -> None:
    for row in range(rows):
        for column in range(0, width, LANES):
            store(target, to + row * stride + column, load(s, at + row * width + column) * factor)


@njit
def _turn(s: Array, to: int, at: int, rows: int, width: int) -> None:
    """[rows, width] to [width, lanes], with zeros in the spare lanes."""
    for column in range(width):
        store(s, to + column * LANES, full(0.0))
        for row in range(rows):
            s[np.uint64(to + column * LANES + row)] = s[np.uint64(at + row * width + column)]


@njit
def _product(
    s: Array, c: int, a: int, down: int, along: int, b: int, rows: int, width: int, depth: int, add: bool
) -> None:
    """c[rows, width] = a[rows, depth] @ b[depth, width], or that added to c. `a` has the strides `down` and `along`.

    It takes up to eight rows at a time, so `a` and `c` need room for a multiple of eight.
    """
    for row in range(0, rows, ROWS_AT_ONCE):
        for column in range(0, width, LANES):
            c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = full(0.0)
            for step in range(depth):
                right = load(s, b + step * width + column)
                left = a + row * down + step * along
                c0 = c0 + broadcast(s, left) * right
                c1 = c1 + broadcast(s, left + down) * right
                c2 = c2 + broadcast(s, left + 2 * down) * right
                c3 = c3 + broadcast(s, left + 3 * down) * right
                if ROWS_AT_ONCE == 8:
                    c4 = c4 + broadcast(s, left + 4 * down) * right
                    c5 = c5 + broadcast(s, left + 5 * down) * right
                    c6 = c6 + broadcast(s, left + 6 * down) * right
                    c7 = c7 + broadcast(s, left + 7 * down) * right
            place = c + row * width + column
            _set_four(s, place, width, add, c0, c1, c2, c3)
            if ROWS_AT_ONCE == 8:
                _set_four(s, place + 4 * width, width, add, c4, c5, c6, c7)


@njit(forceinline=True)
def _set_four(s: Array, place: int, stride: int, add: bool, *vectors: Any) -> None:
    for vector in vectors:
        store(s, place, vector + load(s, place) if add else vector)
        place += stride
