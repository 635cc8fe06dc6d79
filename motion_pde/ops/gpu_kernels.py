"""Triton kernels. They are compiled at their first launch, so installing builds nothing.

All tensors are contiguous. Balls are numbered through all frames, with `per_frame` in each.
"""

import triton
import triton.language as tl


@triton.jit
def load_points(xyz: tl.tensor, rows: tl.tensor, real: tl.tensor) -> tuple[tl.tensor, ...]:
    """The x, y and z of these `rows` of (any, 3), and zero where they are not `real`."""
    first = xyz + 3 * rows.to(tl.int64)
    return tl.load(first, real, 0), tl.load(first + 1, real, 0), tl.load(first + 2, real, 0)


@triton.jit
def farthest_points(
    xyz: tl.tensor, chosen: tl.tensor, n: int, COUNT: tl.constexpr, POINTS: tl.constexpr
) -> None:
    """Fill `chosen` (frames, COUNT) from (frames, n, 3). A program keeps one frame in registers."""
    frame = tl.program_id(0).to(tl.int64)
    xyz, chosen = xyz + frame * n * 3, chosen + frame * COUNT
    point = tl.arange(0, POINTS)
    x, y, z = load_points(xyz, point, point < n)
    gap = tl.where(point < n, float("inf"), -1.0)
    newest = tl.zeros((), tl.int32)
    for step in range(COUNT):
        tl.store(chosen + step, newest)
        at = xyz + 3 * newest
        dx, dy, dz = tl.load(at) - x, tl.load(at + 1) - y, tl.load(at + 2) - z
        gap = tl.minimum(gap, dx * dx + dy * dy + dz * dz)
        newest = tl.argmax(gap, 0, tie_break_left=True)


@triton.jit
def ball_query(
    queries: tl.tensor,
    xyz: tl.tensor,
    index: tl.tensor,
    count: tl.tensor,
    limit: float,
    per_frame: int,
    n: int,
    k: int,
    BALLS: tl.constexpr,
    POINTS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Fill `index` (balls, k) and `count`. A program scans one frame until its balls are full."""
    frame = tl.program_id(0).to(tl.int64)
    query = tl.program_id(1) * BALLS + tl.arange(0, BALLS)
    real, ball = query < per_frame, frame * per_frame + query
    qx, qy, qz = load_points(queries, ball, real)
    slots = index + ball[:, None] * k
    found, first = tl.where(real, 0, k), tl.zeros((BALLS,), tl.int32) + n
    start = tl.zeros((), tl.int32)
    while (start < n) & (tl.min(found, 0) < k):
        point = start + tl.arange(0, POINTS)
        x, y, z = load_points(xyz, frame * n + point, point < n)
        dx, dy, dz = qx[:, None] - x[None, :], qy[:, None] - y[None, :], qz[:, None] - z[None, :]
        hit = (dx * dx + dy * dy + dz * dz < limit) & (point < n)[None, :]
        slot = found[:, None] + tl.cumsum(hit.to(tl.int32), 1) - 1
        tl.store(slots + slot, point[None, :], hit & (slot < k))
        first = tl.minimum(first, tl.min(tl.where(hit, point[None, :], n), 1))
        found += tl.sum(hit.to(tl.int32), 1)
        start += POINTS
    rest = tl.arange(0, SLOTS)[None, :]
    tl.store(slots + rest, (first % n)[:, None], (rest >= found[:, None]) & (rest < k))
    tl.store(count + ball, tl.minimum(found, k), real)


@triton.jit
def moments(
    queries: tl.tensor,
    xyz: tl.tensor,
    index: tl.tensor,
    sums: tl.tensor,
    balls: int,
    per_frame: int,
    n: int,
    k: int,
    BALLS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Fill `sums` (balls, 3, 4) with each ball's summed outer products of p - q and (p - q, 1)."""
    ball = tl.program_id(0).to(tl.int64) * BALLS + tl.arange(0, BALLS)
    slot = tl.arange(0, SLOTS)[None, :]
    real = (ball < balls)[:, None] & (slot < k)
    point = tl.load(index + ball[:, None] * k + slot, real, 0)
    px, py, pz = load_points(xyz, (ball // per_frame * n)[:, None] + point, real)
    qx, qy, qz = load_points(queries, ball[:, None] + 0 * slot, real)
    offset = px - qx, py - qy, pz - qz
    for i in tl.static_range(3):
        row = sums + 12 * ball + 4 * i
        tl.store(row + 3, tl.sum(offset[i], 1), ball < balls)
        for j in tl.static_range(3):
            tl.store(row + j, tl.sum(offset[i] * offset[j], 1), ball < balls)


@triton.jit
def first_layer(
    queries: tl.tensor,
    xyz: tl.tensor,
    index: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    winner: tl.tensor,
    balls: int,
    per_frame: int,
    n: int,
    channels: int,
    K: tl.constexpr,
    SLOPE: tl.constexpr,
    BALLS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Fill `out` and the `winner` points, both (balls, channels), for `weight` (7, channels)."""
    ball = tl.program_id(0).to(tl.int64) * BALLS + tl.arange(0, BALLS)[:, None]
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    real, used = ball < balls, channel < channels
    qx, qy, qz = load_points(queries, ball, real)
    weight += channel
    wx = tl.load(weight, used, 0)
    wy = tl.load(weight + channels, used, 0)
    wz = tl.load(weight + 2 * channels, used, 0)
    best = tl.full((BALLS, CHANNELS), float("-inf"), wx.dtype)
    source = tl.zeros((BALLS, CHANNELS), tl.int32)
    for slot in range(K):
        point = tl.load(index + ball * K + slot, real, 0)
        x, y, z = load_points(xyz, ball // per_frame * n + point, real)
        value = wx * (x - qx) + wy * (y - qy) + wz * (z - qz)
        source = tl.where(value > best, point, source)
        best = tl.maximum(best, value)
    best += tl.load(weight + 3 * channels, used, 0) * qx
    best += tl.load(weight + 4 * channels, used, 0) * qy
    best += tl.load(weight + 5 * channels, used, 0) * qz
    best += tl.load(weight + 6 * channels, used, 0)
    cell = ball * channels + channel
    tl.store(out + cell, tl.where(best > 0, best, best * SLOPE), real & used)
    tl.store(winner + cell, source, real & used)


@triton.jit
def first_layer_backward(
    queries: tl.tensor,
    xyz: tl.tensor,
    out: tl.tensor,
    winner: tl.tensor,
    d_out: tl.tensor,
    d_weight: tl.tensor,
    balls: int,
    per_frame: int,
    n: int,
    channels: int,
    SLOPE: tl.constexpr,
    BALLS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Fill `d_weight` (blocks, 7, channels) with each block's share, so nothing is atomic."""
    block = tl.program_id(0).to(tl.int64)
    ball = block * BALLS + tl.arange(0, BALLS)[:, None]
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    cell, real = ball * channels + channel[None, :], (ball < balls) & (channel < channels)[None, :]
    grad = tl.load(d_out + cell, real, 0)
    grad = tl.where(tl.load(out + cell, real, 0) > 0, grad, grad * SLOPE)
    qx, qy, qz = load_points(queries, ball, ball < balls)
    x, y, z = load_points(xyz, ball // per_frame * n + tl.load(winner + cell, real, 0), real)
    inputs = x - qx, y - qy, z - qz, qx, qy, qz, 1
    for i in tl.static_range(7):
        row = d_weight + (7 * block + i) * channels
        tl.store(row + channel, tl.sum(grad * inputs[i], 0), channel < channels)
