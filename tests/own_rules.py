"""A user's rule and feature function, in a module of their own so that they can be pickled."""

import numpy as np

import fastvfa as fv


class Traced(fv.Rule):
    """TD(λ) with an accumulating trace."""

    def update(self, t, weights):
        weights.decay(t.trace_decay)
        error = t.reward + t.discount * t.next_value - weights.value(t.x)
        weights.add_trace(t.x, t.rho)
        weights.step(t.alpha * error)
        return error


class Expected(Traced):
    target = "expected"


def waves(obs):
    return np.sin(obs.sum() * np.arange(1, 5))


def doing(work):
    """A rule that calls `work(t, weights)`, and otherwise learns nothing."""

    class Doing(fv.Rule):
        def update(self, t, weights):
            work(t, weights)
            return 0.0

    return Doing()


def doing_in_c(work):
    class Doing(fv.Rule):
        @fv.Rule.UpdateFunction
        def update(t, weights, state, error):
            work(t[0], weights)
            error[0] = 0

    return Doing()
