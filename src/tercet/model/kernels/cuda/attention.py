# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations as its own types.
"""Attention over the packed tokens as one long sequence, in which each token sees a span of its neighbours.

A program takes a small tile of consecutive tokens, whatever rows they belong to, so short rows waste little and the
launch depends on the token count alone. A token sees another just when that one sees it, so the backward pass for
keys walks the same spans.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from tercet.model.attention import FARTHEST, DistanceBias, distance_buckets
from tercet.model.hardware import has_bf16
from tercet.model.kernels.attention import FastAttention, has_flash
from tercet.model.kernels.cuda import LAUNCH
from tercet.model.kernels.cuda.dropout import Draw, draw, dropout_factors, mask_key
from tercet.model.packed import Packed

SHORT_TILE = {"N": 16, "num_warps": 1, "num_stages": 2}
LONG_TILE = {"N": 64, "num_warps": 4, "num_stages": 1}
OLD_TILE = {"N": 16, "num_warps": 2, "num_stages": 1}  # before Ampere, Triton uses no tensor cores and more registers
FAR, LOG2E = tl.constexpr(FARTHEST), tl.constexpr(1.4426950408889634)
VARYING = ["salt", "threshold", "count"]


class FusedAttention(FastAttention):
    def attend(self, qkv: Tensor, batch: Packed, bias: DistanceBias | None, dropout: float) -> Tensor:
        if not batch.fused or (batch.long_rows and bias is None and has_flash(qkv.device, qkv.dtype)):
            return super().attend(qkv, batch, bias, dropout)
        table = None if bias is None else _by_distance(bias, batch)
        tile = LONG_TILE if batch.long_rows and qkv.dtype != torch.float32 else SHORT_TILE
        if qkv.is_cuda and not has_bf16(qkv.device):
            tile = OLD_TILE
        with torch.cuda.device_of(qkv):
            return _Attend.apply(qkv.contiguous(), table, _spans(batch, self.window), draw(batch, dropout), tile)


def _spans(batch: Packed, window: int | None) -> Tensor:
    """[2, tokens]: the first token that each one sees, and the one after its last. Filler sees only itself."""
    if ("spans", window) not in batch.cache:
        places = torch.arange(len(batch.ids), dtype=torch.int32, device=batch.ids.device)
        reach = torch.where(places < batch.offsets[-2], len(places) if window is None else window, 0).int()
        first = batch.offsets[batch.owners].maximum(places - reach)
        last = batch.offsets[1:][batch.owners].minimum(places + reach + 1)
        batch.cache["spans", window] = torch.stack([first, last])
    return batch.cache["spans", window]


def _by_distance(bias: DistanceBias, batch: Packed) -> Tensor:
    """[heads, 2 x FARTHEST + 1]. Tokens that are farther apart share the last bucket."""
    if bias not in batch.cache:
        distances = torch.arange(-FARTHEST, FARTHEST + 1, device=bias.table.device)
        batch.cache[bias] = bias.table.T.index_select(1, distance_buckets(distances, len(bias.table))).contiguous()
    return batch.cache[bias]


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, bias: Tensor | None, spans: Tensor, mask: Draw, tile: dict[str, int]) -> Tensor:
        count, _, heads, width = qkv.shape
        out, totals = qkv.new_empty(count, heads * width), qkv.new_empty(heads, count, dtype=torch.float32)
        # Triton would round fp32 to TF32. Three bf16 products are close to fp32, and still use the tensor cores.
        precision = "bf16x3" if qkv.dtype == torch.float32 and qkv.is_cuda and has_bf16(qkv.device) else "ieee"
        ctx.options = tile | {"H": heads, "D": width, "W": max(16, triton.next_power_of_2(width)), "P": precision}
        ctx.grid, ctx.mask = (triton.cdiv(count, tile["N"]), heads), mask
        ctx.save_for_backward(qkv, bias, spans, out, totals)
        _forward[ctx.grid](qkv, bias, spans, out, totals, *mask, count, **ctx.options, **LAUNCH)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None, None, None]:
        qkv, bias, *_ = saved = ctx.saved_tensors
        to_qkv, to_bias = torch.empty_like(qkv), None if bias is None else torch.zeros_like(bias)
        _backward[(*ctx.grid, 2)](
            *saved, grad.contiguous(), to_qkv, to_bias, *ctx.mask, len(qkv), **ctx.options, **LAUNCH
        )
        return to_qkv, to_bias, None, None, None


@triton.jit
def _tile(SPANS, count, N: tl.constexpr):
    """This program's tokens, their spans, and the range that holds all of the spans."""
    start = tl.program_id(0) * N
    own = start + tl.arange(0, N)
    low, high = tl.load(SPANS + own, own < count, 0), tl.load(SPANS + count + own, own < count, 0)
    return own, low, high, tl.load(SPANS + start), tl.load(SPANS + count + tl.minimum(start + N, count) - 1)


@triton.jit
def _head(X, tokens, end, STRIDE: tl.constexpr, D: tl.constexpr, W: tl.constexpr):
    """Where this program's head lies for each token, and which of those places exist: [tokens, W]."""
    d = tl.arange(0, W)[None, :]
    return X + tl.program_id(1) * D + tokens.to(tl.int64)[:, None] * STRIDE + d, (tokens < end)[:, None] & (d < D)


@triton.jit
def _read(X, tokens, end, STRIDE: tl.constexpr, D: tl.constexpr, W: tl.constexpr):
    places, real = _head(X, tokens, end, STRIDE, D, W)
    return tl.load(places, real, 0.0)


@triton.jit
def _write(X, values, tokens, end, STRIDE: tl.constexpr, D: tl.constexpr, W: tl.constexpr):
    places, real = _head(X, tokens, end, STRIDE, D, W)
    tl.store(places, values, real)


@triton.jit
def _bias_at(BIAS, distances):
    return BIAS + tl.program_id(1) * (2 * FAR + 1) + FAR + tl.minimum(tl.maximum(distances, -FAR), FAR)


@triton.jit
def _scores(a, b, BIAS, distances, others, low, high, D: tl.constexpr, P: tl.constexpr):
    """[own tokens, others], for powers of two."""
    scores = tl.dot(a, tl.trans(b), input_precision=P) * (D**-0.5 * LOG2E)
    if BIAS is not None:
        scores += tl.load(_bias_at(BIAS, distances)) * LOG2E
    return tl.where((others[None, :] >= low[:, None]) & (others[None, :] < high[:, None]), scores, -1e30)


@triton.jit(do_not_specialize=VARYING)
def _forward(
    QKV, BIAS, SPANS, OUT, TOTALS, SEED, salt, threshold, count,
    H: tl.constexpr, D: tl.constexpr, W: tl.constexpr, N: tl.constexpr, P: tl.constexpr,
):  # fmt: skip
    C: tl.constexpr = H * D
    i, low, high, first, last = _tile(SPANS, count, N)
    q, key = _read(QKV, i, count, 3 * C, D, W), mask_key(SEED, salt * H + tl.program_id(1))
    top, total, out = tl.full((N,), -1e29, tl.float32), tl.zeros((N,), tl.float32), tl.zeros((N, W), tl.float32)
    for start in range(first, last, N):
        j = start + tl.arange(0, N)
        k, v = _read(QKV + C, j, last, 3 * C, D, W), _read(QKV + 2 * C, j, last, 3 * C, D, W)
        scores = _scores(q, k, BIAS, j[None, :] - i[:, None], j, low, high, D, P)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        top, total = new_top, total * shrink + tl.sum(weights, 1)
        if threshold > 0:
            weights *= dropout_factors(key, threshold, i[:, None], j[None, :])
        out = tl.dot(weights.to(v.dtype), v, out * shrink[:, None], input_precision=P)
    total = tl.maximum(total, 1.0)  # it is zero beyond the last token
    _write(OUT, out / total[:, None], i, count, C, D, W)
    tl.store(TOTALS + tl.program_id(1) * count + i, top + tl.log2(total), i < count)


@triton.jit
def _queries(QKV, OUT, TOTALS, GRAD, i, end, count, C: tl.constexpr, D: tl.constexpr, W: tl.constexpr):
    """What the backward pass needs of some queries. The last is the softmax's weighted mean gradient."""
    grad, out = _read(GRAD, i, end, C, D, W), _read(OUT, i, end, C, D, W)
    totals = tl.load(TOTALS + tl.program_id(1) * count + i, i < end, 0.0)
    return _read(QKV, i, end, 3 * C, D, W), grad, totals, tl.sum(grad.to(tl.float32) * out.to(tl.float32), 1)


@triton.jit
def _add_diagonals(TO_BIAS, to_scores, distance, N: tl.constexpr):
    """Each diagonal of a tile has one distance. Rotating row r by r turns the diagonals into columns."""
    steps = tl.arange(0, N)
    ahead = steps[:, None] + steps[None, :]
    turned = tl.gather(to_scores, ahead % N, 1)
    tl.atomic_add(_bias_at(TO_BIAS, distance + steps), tl.sum(tl.where(ahead < N, turned, 0.0), 0), sem="relaxed")
    tl.atomic_add(_bias_at(TO_BIAS, distance + steps - N), tl.sum(tl.where(ahead < N, 0.0, turned), 0), sem="relaxed")


@triton.jit(do_not_specialize=VARYING)
def _backward(
    QKV, BIAS, SPANS, OUT, TOTALS, GRAD, TO_QKV, TO_BIAS, SEED, salt, threshold, count,
    H: tl.constexpr, D: tl.constexpr, W: tl.constexpr, N: tl.constexpr, P: tl.constexpr,
):  # fmt: skip
    """Half of the programs take their tokens as queries, and half as keys and values."""
    C: tl.constexpr = H * D
    own, low, high, first, last = _tile(SPANS, count, N)
    key = mask_key(SEED, salt * H + tl.program_id(1))
    if tl.program_id(2) == 0:
        q, grad, totals, mean = _queries(QKV, OUT, TOTALS, GRAD, own, count, count, C, D, W)
        to_q = tl.zeros((N, W), tl.float32)
        for start in range(first, last, N):
            j = start + tl.arange(0, N)
            k, v = _read(QKV + C, j, last, 3 * C, D, W), _read(QKV + 2 * C, j, last, 3 * C, D, W)
            weights = tl.exp2(_scores(q, k, BIAS, j[None, :] - own[:, None], j, low, high, D, P) - totals[:, None])
            to_weights = tl.dot(grad, tl.trans(v), input_precision=P)
            if threshold > 0:
                to_weights *= dropout_factors(key, threshold, own[:, None], j[None, :])
            to_scores = weights * (to_weights - mean[:, None])
            to_q = tl.dot(to_scores.to(k.dtype), k, to_q, input_precision=P)
            if BIAS is not None:
                _add_diagonals(TO_BIAS, to_scores, start - tl.program_id(0) * N, N)
        _write(TO_QKV, to_q * D**-0.5, own, count, 3 * C, D, W)
    else:
        k, v = _read(QKV + C, own, count, 3 * C, D, W), _read(QKV + 2 * C, own, count, 3 * C, D, W)
        to_k, to_v = tl.zeros((N, W), tl.float32), tl.zeros((N, W), tl.float32)
        for start in range(first, last, N):
            i = start + tl.arange(0, N)
            q, grad, totals, mean = _queries(QKV, OUT, TOTALS, GRAD, i, last, count, C, D, W)
            weights = tl.exp2(_scores(k, q, BIAS, own[:, None] - i[None, :], i, low, high, D, P) - totals[None, :])
            kept, to_weights = weights, tl.dot(v, tl.trans(grad), input_precision=P)
            if threshold > 0:
                factors = dropout_factors(key, threshold, i[None, :], own[:, None])
                kept, to_weights = weights * factors, to_weights * factors
            to_v = tl.dot(kept.to(q.dtype), grad, to_v, input_precision=P)
            to_k = tl.dot((weights * (to_weights - mean[None, :])).to(q.dtype), q, to_k, input_precision=P)
        _write(TO_QKV + C, to_k * D**-0.5, own, count, 3 * C, D, W)
        _write(TO_QKV + 2 * C, to_v, own, count, 3 * C, D, W)
