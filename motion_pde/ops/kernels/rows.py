"""Passes over packed rows: one row for each distinct neighbour of each ball.

Ball b owns rows `start[b]` to `start[b + 1]`. `repeats` (rows,) says how often a row stands in its
padded ball. `sums` (blocks, 2, c) receives the rows' sums and sums of squares, counting repeats,
and `d_sums` (2, c) is the gradient of their total.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from motion_pde.ops.kernels import kernel, narrowed, widened


@kernel()
def gather(
    support: ndarray,
    centre: ndarray,
    index: ndarray,
    start: ndarray,
    repeats: ndarray,
    rows: ndarray,
    sums: ndarray,
) -> None:
    """rows = `support` (frames, n, c) at the neighbour, less `centre` (frames, queries, c)."""
    frames, queries, channels = centre.shape
    for block in prange(len(sums)):
        sums[block] = 0
        for f in range(block * frames // len(sums), (block + 1) * frames // len(sums)):
            for q in range(queries):
                first = start[f * queries + q]
                for r in range(first, start[f * queries + q + 1]):
                    p, times = index[f, q, r - first], repeats[r]
                    for c in range(channels):
                        value = rows[r, c] = support[f, p, c] - centre[f, q, c]
                        sums[block, 0, c] += times * value
                        sums[block, 1, c] += times * value * value


@kernel()
def gather_backward(
    index: ndarray,
    start: ndarray,
    repeats: ndarray,
    rows: ndarray,
    d_rows: ndarray,
    d_sums: ndarray,
    d_support: ndarray,
    d_centre: ndarray,
) -> None:
    frames, queries, channels = d_centre.shape
    for f in prange(frames):
        d_support[f] = 0
        d_centre[f] = 0
        for q in range(queries):
            first = start[f * queries + q]
            for r in range(first, start[f * queries + q + 1]):
                p, times = index[f, q, r - first], repeats[r]
                for c in range(channels):
                    twice = rows[r, c] + rows[r, c]
                    g = d_rows[r, c] + times * (d_sums[0, c] + d_sums[1, c] * twice)
                    d_support[f, p, c] += g
                    d_centre[f, q, c] -= g


@kernel()
def add_up(rows: ndarray, repeats: ndarray, sums: ndarray) -> None:
    for block in prange(len(sums)):
        sums[block] = 0
        for r in range(block * len(rows) // len(sums), (block + 1) * len(rows) // len(sums)):
            for c in range(rows.shape[1]):
                sums[block, 0, c] += repeats[r] * rows[r, c]
                sums[block, 1, c] += repeats[r] * rows[r, c] * rows[r, c]


@kernel()
def add_up_backward(rows: ndarray, repeats: ndarray, d_sums: ndarray, d_rows: ndarray) -> None:
    """Add to `d_rows`."""
    for r in prange(len(rows)):
        for c in range(rows.shape[1]):
            d_rows[r, c] += repeats[r] * (d_sums[0, c] + d_sums[1, c] * (rows[r, c] + rows[r, c]))


@kernel()
def activate(rows: ndarray, affine: ndarray, slope: float, out: ndarray) -> None:
    """out = leaky ReLU of `rows` (rows, c) under `affine` (2, c), a scale and a shift."""
    leak = rows.dtype.type(slope)
    for r in prange(len(rows)):
        for c in range(rows.shape[1]):
            value = rows[r, c] * affine[0, c] + affine[1, c]
            out[r, c] = narrowed(max(value, leak * value), out)


@kernel()
def activate_backward(
    rows: ndarray,
    affine: ndarray,
    slope: float,
    d_out: ndarray,
    d_rows: ndarray,
    d_affine: ndarray,
) -> None:
    """Fill `d_rows`, and `d_affine` (blocks, 2, c) with each block's share."""
    leak, blocks = rows.dtype.type(slope), len(d_affine)
    for block in prange(blocks):
        d_affine[block] = 0
        for r in range(block * len(rows) // blocks, (block + 1) * len(rows) // blocks):
            for c in range(rows.shape[1]):
                g = widened(d_out[r, c])
                g = g if rows[r, c] * affine[0, c] + affine[1, c] > 0 else leak * g
                d_rows[r, c] = g * affine[0, c]
                d_affine[block, 0, c] += g * rows[r, c]
                d_affine[block, 1, c] += g


@kernel()
def extremes(
    rows: ndarray,
    start: ndarray,
    repeats: ndarray,
    sign: ndarray,
    out: ndarray,
    winner: ndarray,
    sums: ndarray,
) -> None:
    """Each ball's maximum, or minimum where `sign` (c,) is -1, and its row: both (balls, c)."""
    balls, channels = out.shape
    for block in prange(len(sums)):
        sums[block] = 0
        best, source = np.empty(channels, out.dtype), np.empty(channels, np.int32)
        for b in range(block * balls // len(sums), (block + 1) * balls // len(sums)):
            for c in range(channels):
                best[c], source[c] = -np.inf, start[b]
            for r in range(start[b], start[b + 1]):
                times = repeats[r]
                for c in range(channels):
                    value = widened(rows[r, c])
                    sums[block, 0, c] += times * value
                    sums[block, 1, c] += times * value * value
                    value *= sign[c]
                    source[c] = max(source[c], np.int32(np.int32(r) * np.int32(value > best[c])))
                    best[c] = max(best[c], value)
            for c in range(channels):
                out[b, c], winner[b, c] = best[c] * sign[c], source[c]


@kernel()
def extremes_backward(
    rows: ndarray,
    start: ndarray,
    repeats: ndarray,
    winner: ndarray,
    d_out: ndarray,
    d_sums: ndarray,
    d_rows: ndarray,
) -> None:
    for b in prange(len(d_out)):
        for r in range(start[b], start[b + 1]):
            times = repeats[r]
            for c in range(rows.shape[1]):
                value = widened(rows[r, c])
                g = times * (d_sums[0, c] + d_sums[1, c] * (value + value))
                won = g + d_out[b, c]
                d_rows[r, c] = narrowed(won if winner[b, c] == np.int32(r) else g, d_rows)


@kernel()
def winners_backward(
    rows: ndarray,
    weight: ndarray,
    start: ndarray,
    repeats: ndarray,
    winner: ndarray,
    d_out: ndarray,
    offset: ndarray,
    d_rows: ndarray,
    d_weight: ndarray,
    totals: ndarray,
) -> None:
    """Pass the gradient of each ball's extremes of `rows @ weight.T` to the rows that have won.

    Args:
        rows: (rows, a).
        weight: (c, a).
        d_rows: (rows, a). With `offset` (a,), it comes in as the gradient that each repeat of a
            row has from the sums. It goes out as the whole gradient.
        d_weight: (blocks, c, a), for each block's share of the winners' part.
        totals: (blocks, a), for each block's sum of the rows, counting repeats.
    """
    (balls, channels), width, blocks = d_out.shape, rows.shape[1], len(d_weight)
    largest = np.max(start[1:] - start[:-1])
    for block in prange(blocks):
        d_weight[block] = 0
        totals[block] = 0
        # One ball's rows and their gradients, which then stay in the first-level cache.
        ball = np.empty((largest, width), weight.dtype)
        d_ball = np.empty((largest, width), weight.dtype)
        for b in range(block * balls // blocks, (block + 1) * balls // blocks):
            first, size = start[b], start[b + 1] - start[b]
            for i in range(size):
                times = repeats[first + i]
                for j in range(width):
                    ball[i, j] = widened(rows[first + i, j])
                    totals[block, j] += times * ball[i, j]
                for j in range(width):
                    d_ball[i, j] = times * (widened(d_rows[first + i, j]) + offset[j])

            for c in range(channels):
                g, won = d_out[b, c], np.uint64(winner[b, c] - first)
                for j in range(width):
                    d_weight[block, c, j] += g * ball[won, j]
                for j in range(width):
                    d_ball[won, j] += g * weight[c, j]

            for i in range(size):
                for j in range(width):
                    d_rows[first + i, j] = narrowed(d_ball[i, j], d_rows)
