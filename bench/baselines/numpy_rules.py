"""The dense rules in NumPy and BLAS, in place where that is faster.

Each takes the features of a stream with no end, its actions and its rewards, and returns weights
with a row for each action.
"""

import itertools

import numpy as np
from scipy.linalg.blas import daxpy, dscal

from baselines.numba_rules import ALPHA, GAMMA


def td(xs, actions, rewards, n_actions=1, lam=0.9, dutch=False):
    """With actions, Sarsa. It values every action, as an agent that chooses must."""
    w, z = np.zeros((2, n_actions, xs.shape[1]))
    flat_w, flat_z, old = w.ravel(), z.ravel(), 0.0
    for x, after, a, next_a, reward in zip(xs, xs[1:], actions, actions[1:], rewards, strict=False):
        now, later = w[a].dot(x), w.dot(after)[next_a]
        delta = reward + GAMMA * later - now
        if lam == 0:
            daxpy(x, w[a], a=ALPHA * delta)
            continue
        dscal(GAMMA * lam, flat_z)
        daxpy(x, z[a], a=1 - ALPHA * z[a].dot(x) if dutch else 1)
        if dutch:
            daxpy(x, w[a], a=-ALPHA * (now - old))
            delta, old = delta + now - old, later
        daxpy(flat_z, flat_w, a=ALPHA * delta)
    return w


def n_step(xs, actions, rewards, n=8):
    w, returns = np.zeros(xs.shape[1]), np.correlate(rewards, GAMMA ** np.arange(n))
    for x, after, total in zip(xs, xs[n:], returns, strict=False):
        daxpy(x, w, a=ALPHA * (total + GAMMA**n * w.dot(after) - w.dot(x)))
    return w[None]


def tdrc(xs, actions, rewards, lam=0.9):
    w, h, z = np.zeros((3, xs.shape[1]))
    for x, after, reward in zip(xs, xs[1:], rewards, strict=False):
        delta = reward + GAMMA * w.dot(after) - w.dot(x)
        daxpy(x, dscal(GAMMA * lam, z))
        hx, hz = h.dot(x), h.dot(z)
        daxpy(after, daxpy(z, w, a=ALPHA * delta), a=-ALPHA * GAMMA * (1 - lam) * hz)
        daxpy(x, daxpy(z, dscal(1 - ALPHA, h), a=ALPHA * delta), a=-ALPHA * hx)
    return w[None]


def atd(xs, actions, rewards, rank, lam=0.9):
    """With Brand's update of a truncated SVD."""
    w, z = np.zeros((2, xs.shape[1]))
    bases, s = [np.zeros((len(w), 0))] * 2, np.zeros(0)
    for t, (x, after, reward) in enumerate(zip(xs, xs[1:], rewards, strict=False), 1):
        delta, z = reward + GAMMA * w.dot(after) - w.dot(x), GAMMA * lam * z + x
        grown, coordinates = [], []
        for basis, vector in zip(bases, (z, x - GAMMA * after), strict=True):
            along = vector @ basis
            length = np.linalg.norm(rest := vector - basis @ along)
            grown.append(np.column_stack([basis, rest / (length + 1e-300)]))
            coordinates.append(np.append(along, length))
        core = np.diag(np.append(s * (1 - 1 / t), 0)) + np.outer(*coordinates) / t
        left, s, right = np.linalg.svd(core)
        bases, s = [grown[0] @ left[:, :rank], grown[1] @ right[:rank].T], s[:rank]
        inverse = np.where(s > 0.01 * s[0], 1 / (s + 1e-300), 0)
        w += delta * (bases[1] @ (inverse * (z @ bases[0])) / t + ALPHA * z)
    return w[None]


def perceptron(widths):
    rng = np.random.default_rng(0)
    return [
        (rng.normal(0, a**-0.5, (a, b)).astype(np.float32), np.zeros(b, np.float32))
        for a, b in itertools.pairwise(widths)
    ]


def activations(layers, x):
    found = [x]
    for at, (weights, bias) in enumerate(layers, 1):
        out = found[-1] @ weights
        out += bias
        found.append(out if at == len(layers) else np.maximum(out, 0, out=out))
    return found


def neural_td(layers, xs, rewards):
    """TD(0), which needs no trace."""
    for x, after, reward in zip(xs, xs[1:], rewards, strict=False):
        *inputs, value = activations(layers, x)
        slope = ALPHA * (float(reward) + GAMMA * activations(layers, after)[-1] - value)
        for (weights, bias), given in zip(layers[::-1], inputs[::-1], strict=True):
            earlier = (weights @ slope) * (given > 0)
            weights += np.outer(given, slope)
            bias += slope
            slope = earlier
