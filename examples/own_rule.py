"""Sarsa(λ) as a rule of your own, in Python and in numba, and then a variation on it.

Needs numba.
"""

import numpy as np
from numba import cfunc

import fastvfa as fv
from fastvfa.rules import add_trace, decay, step, value


class Sarsa(fv.Rule):
    def update(self, t, weights):
        weights.decay(t.trace_decay)  # z ← γλz
        delta = t.reward + t.discount * t.next_value - weights.value(t.x)
        weights.add_trace(t.x)  # z ← z + x
        weights.step(t.alpha * delta)  # w ← w + αδz
        return delta


class CompiledSarsa(fv.Rule):
    @cfunc(fv.Rule.UPDATE)
    def update(t, weights, state, error):
        decay(weights, t.trace_decay)
        error[0] = t.reward + t.discount * t.next_value - value(weights, t.x)
        add_trace(weights, t.x, 1.0)
        step(weights, t.alpha * error[0])


class Hysteretic(fv.Rule):
    """The variation: it takes only a share of the usual step when the TD error is positive."""

    def __init__(self, share):
        self.state = [share]

    @cfunc(fv.Rule.UPDATE)
    def update(t, weights, state, error):
        decay(weights, t.trace_decay)
        error[0] = t.reward + t.discount * t.next_value - value(weights, t.x)
        add_trace(weights, t.x, 1.0)
        step(weights, t.alpha * error[0] * (state[0] if error[0] > 0 else 1.0))


def train(name, kind, steps, **rule):
    tiles = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=8, tilings=8)
    agent = kind(tiles, 3, alpha=0.1 / 8, lam=0.9, epsilon=0.01, seed=0, **rule)
    rate = agent.learn("MountainCar-v0", steps, progress=False).steps_per_second
    score = fv.evaluate(agent, "MountainCar-v0", seed=0).mean
    print(f"{name:<14}{rate:>12,.0f} steps a second, and a return of {score:.0f}")
    return agent.weights


def main(steps=300_000):
    ours = train("Built in", fv.Sarsa, steps)
    in_python = train("Python", fv.RuleAgent, steps, rule=Sarsa())
    compiled = train("Numba", fv.RuleAgent, steps, rule=CompiledSarsa())
    assert np.array_equal(in_python, ours)
    assert np.array_equal(compiled, ours)
    print("All three have the same weights, bit for bit.")
    train("Hysteretic", fv.RuleAgent, steps, rule=Hysteretic(0.5))


if __name__ == "__main__":
    main()
