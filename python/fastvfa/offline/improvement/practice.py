"""The logged practice: the probability of each action in each state, learned from the log."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, Integers
from fastvfa.offline.evaluation.decisions import Decisions
from fastvfa.offline.improvement.bases import network_inputs
from fastvfa.offline.improvement.scaling import Scale

HIDDEN = (64, 64)
BATCH_SIZE, MOST_STEPS, LEARNING_RATE = 256, 1500, 1e-2
MOST_HELD_OUT = 10_000

# The loss on held-out transitions is measured after these numbers of steps, and training stops
# once it has failed to fall this many times in a row.
CHECKS, PATIENCE = (16, 32, 64, *range(125, MOST_STEPS + 1, 125)), 3

# A little of the loss ignores the masks, so that an action which is never allowed in a state gets
# no probability there even when `act` is given no mask.
UNMASKED_SHARE = 0.05

# How many transitions the network's opinion may be worth, against a state's own counts.
PRIOR_WEIGHTS = 2.0 ** np.arange(-2, 14)


@dataclass(frozen=True)
class Practice:
    """A network's probabilities, each corrected by a factor from the counts of a listed state."""

    weights: Floats
    factors: Floats  # the last row is for the states that are not listed
    n_inputs: int

    @cached_property
    def _network(self) -> _core.Perceptron:
        network = _new_network(self.n_inputs, self.factors.shape[1], seed=0)
        network.set_weights(self.weights)
        return network

    def chances(self, scales: list[Scale], obs: Floats, listing: Integers) -> Floats:
        """Return each action's probability, given each observation's place among the listed."""
        prior = _softmax(self._network.outputs(_inputs(scales, obs)).astype(float))
        return restricted(prior * self.factors[listing], None)


def restricted(chances: Floats, allowed: NDArray[np.bool_] | None) -> Floats:
    """Share the probability out among the allowed actions, in the same proportions."""
    chances = chances if allowed is None else (chances + 1e-30) * allowed
    return np.asarray(chances / chances.sum(axis=-1, keepdims=True))


def learn_practice(
    log: Decisions, scales: list[Scale], obs: Floats, listing: Integers, rng: np.random.Generator
) -> Practice:
    """Clone the logged policy. `obs` and `listing` have a row for each state."""
    inputs = _inputs(scales, obs)
    network = _train(log, inputs, rng)
    factors = np.ones((listing.max() + 2, log.n_actions))
    if len(factors) > 1:
        prior = _softmax(network.outputs(inputs).astype(float))
        expected = restricted(prior[log.state], log.allowed)
        expected = np.stack([log.by_state(column) for column in expected.T], axis=1)
        is_listed = listing >= 0
        factors[:-1] = _corrections(log.by_cell(None)[is_listed], expected[is_listed])
    return Practice(network.get_weights(), factors, inputs.shape[1])


def _corrections(counts: Floats, expected: Floats) -> Floats:
    """Return observed over expected counts, shrunk as far as predicts a left-out action best."""
    visits = counts.sum(axis=1, keepdims=True)
    prior = np.maximum(expected / visits, 1e-12)

    def likelihood(weight: float) -> float:
        others = np.maximum(counts - 1, 0) + weight * prior
        return float((counts * np.log(others / (visits - 1 + weight))).sum())

    weight = max(PRIOR_WEIGHTS, key=likelihood)
    return np.asarray((counts + weight * prior) / ((visits + weight) * prior))


def _train(log: Decisions, inputs: Any, rng: np.random.Generator) -> _core.Perceptron:
    """Minimise the cross-entropy by Adam, and keep the weights that did best on held-out rows."""
    network = _new_network(inputs.shape[1], log.n_actions, seed=int(rng.integers(2**31)))
    order = rng.permutation(len(log))
    held_out, used = np.split(order, [min(len(order) // 10 + 1, MOST_HELD_OUT)])
    one_hot = np.eye(log.n_actions, dtype=np.float32)

    def chances(logits: Any, rows: Integers) -> Floats:
        free: Floats = _softmax(logits)
        if log.allowed is None:
            return free
        return UNMASKED_SHARE * free + (1 - UNMASKED_SHARE) * restricted(free, log.allowed[rows])

    best, least, failures = network.get_weights(), np.inf, 0
    for step, rows in enumerate(rng.choice(used, (MOST_STEPS, BATCH_SIZE)), 1):
        found = chances(network.outputs_to_train(inputs[log.state[rows]]), rows)
        gradients = (found - one_hot[log.action[rows]]) / BATCH_SIZE
        network.descend(gradients, LEARNING_RATE * (1.05 - step / MOST_STEPS), max(1 / step, 0.02))
        if step in CHECKS:
            found = chances(network.outputs(inputs[log.state[held_out]]), held_out)
            loss = -np.log(found[np.arange(len(found)), log.action[held_out]] + 1e-9).mean()
            failures += 1
            if loss < least:
                best, least, failures = network.get_weights(), loss, 0
            if failures == PATIENCE:
                break
    network.set_weights(best)
    return network


def _inputs(scales: list[Scale], obs: Floats) -> Any:
    """Give the network each quantity's rank too, since rules often cut at a typical value."""
    ranks = [4 * s.place(x) - 2 for s, x in zip(scales, obs.T, strict=True) if not s.is_category]
    return np.column_stack([network_inputs(scales, obs), *ranks]).astype(np.float32)


def _new_network(n_inputs: int, n_actions: int, seed: int) -> _core.Perceptron:
    return _core.Perceptron(n_inputs, n_actions, _core.MlpOptions(HIDDEN, False, False, seed))


def _softmax(logits: Any) -> Any:
    weights = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return weights / weights.sum(axis=1, keepdims=True)
