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
from fastvfa.offline.improvement.scaling import LEAST_VISITS, Scale

HIDDEN = (64, 64)
BATCH_SIZE, MOST_STEPS, LEARNING_RATE = 256, 1500, 1e-2
MOST_HELD_OUT = 10_000
SHARPENINGS = np.linspace(1, 1.5, 26).tolist()

# The loss on held-out transitions is measured after these numbers of steps, and training stops
# once it has failed to fall this many times in a row.
CHECKS, PATIENCE = (16, 32, 64, *range(125, MOST_STEPS + 1, 125)), 3

# A little of the loss ignores the masks, so that an action which is never allowed in a state
# becomes unlikely there even when `act` is given no mask.
UNMASKED_SHARE = 0.05

# How many transitions the network's opinion may be worth, against a state's own counts.
PRIOR_WEIGHTS = 2.0 ** np.arange(-6, 14)

# A dimension's own counts are used if they raise the log-likelihood by this much.
LEAST_EVIDENCE = 8

# A habit of this much evidence in each transition is a rule of its own, and not a small correction.
STRONG_HABIT = 0.01

# The factor on an action that a state never allowed.
NEVER_ALLOWED = 1e-9


@dataclass(frozen=True)
class Habit:
    """Factors on the actions' probabilities, for each value that recurs in one dimension."""

    dimension: int
    levels: Floats  # in sorted order
    factors: Floats  # the last row is for any other value
    evidence: float  # how much they raise the log-likelihood of a left-out action

    def apply(self, chances: Floats, obs: Floats) -> Floats:
        values = obs[:, self.dimension]
        places = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
        places[self.levels[places] != values] = -1
        return restricted(chances * self.factors[places], None)


@dataclass(frozen=True)
class Practice:
    """A network's probabilities, corrected by the counts of each listed state.

    If no state is listed, they are corrected by the counts of single dimensions instead. That keeps
    a rule for each of many ids, or for a rare flag, which a network is slow to learn.
    """

    weights: Floats
    n_inputs: int
    factors: Floats  # the last row is for the states that are not listed
    habits: list[Habit]

    @cached_property
    def _network(self) -> _core.Perceptron:
        network = _new_network(self.n_inputs, self.factors.shape[1], seed=0)
        network.set_weights(self.weights)
        return network

    def chances(self, scales: list[Scale], obs: Floats, listing: Integers) -> Floats:
        """Return each action's probability, given each observation's place among the listed."""
        prior = _softmax(self._network.outputs(_inputs(scales, obs)).astype(float))
        for habit in self.habits:
            prior = habit.apply(prior, obs)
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
    prior, habits = _softmax(network.outputs(inputs).astype(float)), []
    factors, _ = _corrections(log, prior, listing, is_habit=False)
    for dimension, column in enumerate(obs.T if len(factors) == 1 else []):
        levels, places = np.unique(column, return_inverse=True)
        recurs = np.bincount(places, log.by_state(None)) >= LEAST_VISITS
        groups = np.where(recurs, np.cumsum(recurs) - 1, -1)[places]
        own, gain = _corrections(log, prior, groups, is_habit=True)
        if gain > LEAST_EVIDENCE:
            habits.append(Habit(dimension, levels[recurs], own, gain / len(log)))
            prior = habits[-1].apply(prior, obs)
    return Practice(network.get_weights(), inputs.shape[1], factors, habits)


def _corrections(
    log: Decisions, prior: Floats, groups: Integers, is_habit: bool
) -> tuple[Floats, float]:
    """Return each group's observed over expected counts, and what they add to the likelihood.

    They are shrunk as far as predicts a left-out action best. `groups` has a number for each state,
    or −1 if it is in none. Those states get the last row, which is all ones.
    """
    n_groups, rows = groups.max() + 1, groups[log.state] >= 0
    if not n_groups:
        return np.ones((1, log.n_actions)), 0

    def totals(per_action: Any) -> Floats:
        group = groups[log.state[rows]]
        sums = [np.bincount(group, column[rows], n_groups) for column in per_action.T]
        return np.column_stack(sums)

    counts = totals(np.arange(log.n_actions) == log.action[:, None])
    visits = counts.sum(axis=1, keepdims=True)
    expected = np.maximum(totals(restricted(prior[log.state], log.allowed)) / visits, 1e-12)

    def gain(weight: float) -> float:
        others = np.maximum(counts - 1, 0) + weight * expected
        return float((counts * np.log(others / ((visits - 1 + weight) * expected))).sum())

    weight = max(PRIOR_WEIGHTS, key=gain)
    evidence = gain(weight)
    if is_habit and evidence > STRONG_HABIT * len(log):
        # Shrinking would blur a rule in every group alike, while the counts' noise averages out.
        weight = PRIOR_WEIGHTS[0]
    factors = (counts + weight * expected) / ((visits + weight) * expected)
    if log.allowed is not None:
        factors[totals(log.allowed) == 0] = NEVER_ALLOWED
    return np.vstack([factors, np.ones(log.n_actions)]), evidence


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

    def loss(logits: Any, rows: Integers) -> float:
        taken = chances(logits, rows)[np.arange(len(rows)), log.action[rows]]
        return float(-np.log(taken + 1e-9).mean())

    best, least, failures = network.get_weights(), np.inf, 0
    for step, rows in enumerate(rng.choice(used, (MOST_STEPS, BATCH_SIZE)), 1):
        found = chances(network.outputs_to_train(inputs[log.state[rows]]), rows)
        gradients = (found - one_hot[log.action[rows]]) / BATCH_SIZE
        network.descend(gradients, LEARNING_RATE * (1.05 - step / MOST_STEPS), max(1 / step, 0.02))
        if step in CHECKS:
            failures += 1
            if (error := loss(network.outputs(inputs[log.state[held_out]]), held_out)) < least:
                best, least, failures = network.get_weights(), error, 0
            if failures == PATIENCE:
                break
    network.set_weights(best)

    # Stopping early leaves the probabilities too even, which would copy a good rule with extra
    # noise. Scaling the last layer sharpens them as far as the log bears out.
    rows = order[:MOST_HELD_OUT]
    logits = network.outputs(inputs[log.state[rows]])
    last_layer = slice(-(HIDDEN[-1] + 1) * log.n_actions, None)
    best[last_layer] *= min(SHARPENINGS, key=lambda factor: loss(factor * logits, rows))
    network.set_weights(best)
    return network


def _inputs(scales: list[Scale], obs: Floats) -> Any:
    """Give the network each quantity's rank too, since rules often cut at a typical value."""
    ranks = [4 * s.place(x) - 2 for s, x in zip(scales, obs.T, strict=True) if not s.is_category]
    return np.column_stack([network_inputs(scales, obs), *ranks]).astype(np.float32)


def _new_network(n_inputs: int, n_actions: int, seed: int) -> _core.Perceptron:
    options = _core.NetworkOptions()
    options.hidden, options.normalize, options.seed = HIDDEN, False, seed
    return _core.Perceptron(n_inputs, n_actions, options)


def _softmax(logits: Any) -> Any:
    # NumPy is slow to reduce along a short inner axis.
    weights = np.exp(np.maximum(logits - np.asfortranarray(logits).max(axis=1)[:, None], -30))
    return weights / weights.sum(axis=1, keepdims=True)
