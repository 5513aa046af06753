"""The dense bases in NumPy, each as a function of one observation or a batch in the unit cube."""

import itertools

import numpy as np


def fourier(dims, order):
    frequencies = np.pi * np.array(list(itertools.product(range(order + 1), repeat=dims))).T
    return lambda states: np.cos(states @ frequencies)


def polynomial(dims, degree):
    """Each degree's monomials are those of the degree below, times a variable."""
    products, starts, filled = [], list(range(1, dims + 1)), dims + 1
    for _ in range(degree - 1):
        end = filled
        for d in range(dims):
            products.append((d, starts[d], end, filled))
            starts[d], filled = filled, filled + end - starts[d]

    def features(states):
        out = np.empty((filled, *states.shape[:-1]))
        out[0], out[1 : dims + 1] = 1, 2 * states.T - 1
        for d, first, end, to in products:
            np.multiply(out[first:end], out[1 + d], out=out[to : to + end - first])
        return out.T

    return features


def radial(centers, width):
    """The squared distance is expanded, so that most of it is a matrix product."""
    scaled = centers / width
    across, offsets = (scaled / width).T.copy(), (scaled**2).sum(axis=1) / 2

    def features(states):
        out = states @ across
        out -= offsets
        out -= ((states / width) ** 2).sum(axis=-1, keepdims=True) / 2
        return np.exp(out, out=out)

    return features
