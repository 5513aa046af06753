"""Sparse features and their values, by hand in numba. Observations lie in the unit cube."""

import numba
import numpy as np

from streams import tile_one


@numba.njit(inline="always")
def hashed_one(state, tilings, tiles, size, out):
    span = size // tilings
    for t in range(tilings):
        key = np.uint32(t)
        for d in range(len(state)):
            cell = int(state[d] * tiles + (t * (2 * d + 1)) % tilings / tilings)
            key = np.uint32(key * 0x9E3779B1 + cell)
        out[t] = t * span + ((np.uint32((key ^ (key >> 15)) * 0x85EBCA6B) * span) >> 32)


@numba.njit(inline="always")
def encode_one(state, tilings, tiles, size, out):
    """`size` is zero for tiles that are not hashed."""
    if size:
        hashed_one(state, tilings, tiles, size, out)
    else:
        tile_one(state, tilings, tiles, out)


@numba.njit
def encode(states, tilings, tiles, size):
    out = np.empty((len(states), tilings), np.int32)
    for i in range(len(states)):
        encode_one(states[i], tilings, tiles, size, out[i])
    return out


@numba.njit
def encode_single(state, tilings, tiles, size):
    out = np.empty(tilings, np.int32)
    encode_one(state, tilings, tiles, size, out)
    return out


@numba.njit
def values(rows, w):
    """`w` has a column for each action."""
    out = np.zeros((len(rows), w.shape[1]))
    for i in range(len(rows)):
        if w.shape[1] == 1:
            total = 0.0
            for j in rows[i]:
                total += w[j, 0]
            out[i, 0] = total
            continue
        for j in rows[i]:
            for a in range(w.shape[1]):
                out[i, a] += w[j, a]
    return out


@numba.njit
def value_single(state, tilings, tiles, w, active):
    tile_one(state, tilings, tiles, active)
    total = 0.0
    for j in active:
        total += w[j]
    return total


@numba.njit
def csr_values(starts, indices, data, w):
    out = np.empty(len(starts) - 1)
    for i in range(len(out)):
        total = 0.0
        for at in range(starts[i], starts[i + 1]):
            total += data[at] * w[indices[at]]
        out[i] = total
    return out
