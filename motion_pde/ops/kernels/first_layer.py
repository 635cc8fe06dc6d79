"""A one-step MLP on raw points, pooled without ever forming the neighbour tensor.

A neighbour p of query q is described by the seven numbers (p - q, q, 1).
"""

import numpy as np
from numba import prange
from numpy import ndarray

from motion_pde.ops.kernels import kernel


@kernel()
def moments(queries: ndarray, xyz: ndarray, index: ndarray, products: ndarray) -> None:
    """Fill `products` (frames, 7, 7), float64, with the neighbours' summed outer products."""
    k = index.shape[2]
    for f in prange(len(xyz)):
        total = products[f]
        total[:] = 0
        centre, offset = np.ones(4), np.empty(3)
        for q in range(queries.shape[1]):
            qx, qy, qz = queries[f, q, 0], queries[f, q, 1], queries[f, q, 2]
            sx = sy = sz = xx = xy = xz = yy = yz = zz = qx - qx
            for slot in range(k):
                p = np.uint32(index[f, q, slot])
                x, y, z = xyz[f, p, 0] - qx, xyz[f, p, 1] - qy, xyz[f, p, 2] - qz
                sx, sy, sz = sx + x, sy + y, sz + z
                xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
                yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
            for i, row in enumerate(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))):
                for j in range(3):
                    total[i, j] += row[j]
            centre[0], centre[1], centre[2] = qx, qy, qz
            offset[0], offset[1], offset[2] = sx, sy, sz
            for j in range(4):
                for i in range(3):
                    total[i, 3 + j] += offset[i] * centre[j]
                    total[3 + j, i] += offset[i] * centre[j]
                for i in range(4):
                    total[3 + i, 3 + j] += k * centre[i] * centre[j]


@kernel()
def forward(
    queries: ndarray,
    xyz: ndarray,
    index: ndarray,
    count: ndarray,
    weight: ndarray,
    slope: float,
    out: ndarray,
    winner: ndarray,
) -> None:
    """Fill `out` and the `winner` points, both (frames, queries, c), for `weight` (7, c)."""
    channels, leak = weight.shape[1], weight.dtype.type(slope)
    for f in prange(len(xyz)):
        best, source = np.empty(channels, weight.dtype), np.zeros(channels, np.int32)
        for q in range(queries.shape[1]):
            qx, qy, qz = queries[f, q, 0], queries[f, q, 1], queries[f, q, 2]
            last = max(count[f, q], 1) - 1
            for c in range(channels):
                best[c] = -np.inf
            for slot in range(0, last + 1, 2):  # two at a time halves the loads and stores
                a, b = index[f, q, slot], index[f, q, min(slot + 1, last)]
                ax, ay, az = xyz[f, a, 0] - qx, xyz[f, a, 1] - qy, xyz[f, a, 2] - qz
                bx, by, bz = xyz[f, b, 0] - qx, xyz[f, b, 1] - qy, xyz[f, b, 2] - qz
                for c in range(channels):
                    u = weight[0, c] * ax + weight[1, c] * ay + weight[2, c] * az
                    v = weight[0, c] * bx + weight[1, c] * by + weight[2, c] * bz
                    point, value = (b, v) if v > u else (a, u)
                    # A conditional store would compile to a masked move, which is slow on AMD.
                    source[c] ^= (source[c] ^ point) & -np.int32(value > best[c])
                    best[c] = max(best[c], value)
            for c in range(channels):
                value = best[c] + weight[3, c] * qx + weight[4, c] * qy + weight[5, c] * qz
                value += weight[6, c]
                out[f, q, c] = max(value, leak * value)
                winner[f, q, c] = source[c]


@kernel()
def backward(
    queries: ndarray,
    xyz: ndarray,
    out: ndarray,
    winner: ndarray,
    slope: float,
    d_out: ndarray,
    d_weight: ndarray,
) -> None:
    """Fill `d_weight` (frames, 7, c) with each frame's share of the gradient."""
    channels, leak = out.shape[2], out.dtype.type(slope)
    for f in prange(len(xyz)):
        total = d_weight[f]
        total[:] = 0
        grad = np.empty(channels, out.dtype)
        for q in range(queries.shape[1]):
            qx, qy, qz = queries[f, q, 0], queries[f, q, 1], queries[f, q, 2]
            for c in range(channels):
                g = d_out[f, q, c]
                g = grad[c] = g if out[f, q, c] > 0 else leak * g
                total[3, c] += g * qx
                total[4, c] += g * qy
                total[5, c] += g * qz
                total[6, c] += g
            for c in range(channels):
                p = np.uint32(winner[f, q, c])
                total[0, c] += grad[c] * (xyz[f, p, 0] - qx)
                total[1, c] += grad[c] * (xyz[f, p, 1] - qy)
                total[2, c] += grad[c] * (xyz[f, p, 2] - qz)
