"""Choosing how states are told apart: by counts, by tiles or by a network."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fastvfa._arguments import Floats, Integers
from fastvfa.features.census import distinct_rows
from fastvfa.offline.evaluation.decisions import Decisions
from fastvfa.offline.evaluation.doubly_robust import LAM, Evaluator
from fastvfa.offline.evaluation.equations import StateFeatures, Trace
from fastvfa.offline.evaluation.intervals import Estimate
from fastvfa.offline.improvement.bases import RESOLUTIONS, Basis, HiddenLayer, Tiles, features_of
from fastvfa.offline.improvement.scaling import LEAST_VISITS, Scale

ROWS_PER_FEATURE, FEWEST_FEATURES, MOST_FEATURES = 20, 48, 160

# A long log of states that never recur gets fewer features, so that they fit in this many numbers.
MOST_ENTRIES = 90_000_000

# Counts are used if the transitions of an episode that is left out would nearly always find their
# states in the others. Visits within one episode do not show that: a column that is fixed through
# an episode, such as a customer's income, would then act as the episode's id.
MOST_NEW_STATES = 0.1

# If more than this share of a state's other visits typically come from the same episode, its counts
# partly record how that episode went, which biases the estimates. They must then predict better
# than tiles alone, by this many standard errors.
MOST_FROM_OWN_EPISODE, SURELY = 0.03, 2

# A listed state's own value is pulled towards the smooth one by the weight of one transition.
STATE_RIDGE = 1.0

MOST_ROWS_TO_COMPARE = 20_000


@dataclass(frozen=True)
class Representation:
    """The distinct states of a log and their features. Each array has a row for each state."""

    log: Decisions
    obs: Floats
    listing: Integers  # a state's place among the listed, or −1: the others share the last place
    scales: list[Scale]
    basis: Basis
    smooth: Any

    @property
    def n_listed(self) -> int:
        return int(self.listing.max()) + 1

    @property
    def name(self) -> str:
        return "counts" if self.n_listed else self.basis.name

    def evaluator(self) -> Evaluator:
        matrix = self.smooth
        ridge = np.r_[1e-6, np.full(matrix.shape[1] - 1, self.basis.ridge)]
        if self.n_listed:
            own = sparse.eye_array(self.n_listed + 1, self.n_listed, format="csr")[self.listing]
            matrix = sparse.hstack([sparse.csr_array(matrix), own], format="csr", dtype=float)
            ridge = np.r_[ridge, np.full(self.n_listed, STATE_RIDGE)]
        across = self.smooth.shape[1] ** (1 / self.obs.shape[1])
        return Evaluator(self.log, StateFeatures(matrix, ridge), None if self.n_listed else across)


def represent(
    log: Decisions, obs: Floats, is_category: list[bool], rng: np.random.Generator
) -> Representation:
    """Merge a log's equal states, and choose their features. `obs` has a row for each state."""
    scales = [Scale.of(x[: len(log)], kind) for x, kind in zip(obs.T, is_category, strict=True)]
    obs, places = distinct_rows(obs)
    log = log.renumbered(places)
    visits, own_visits = log.by_state(None), _visits_in_own_block(log)
    is_shared = log.by_state(own_visits < visits[log.state]) > 0
    states_recur = visits[~is_shared].sum() <= MOST_NEW_STATES * len(log)
    is_listed = states_recur & is_shared & (visits >= LEAST_VISITS)
    listing = np.where(is_listed, np.cumsum(is_listed) - 1, -1)
    budget = min(len(log) // ROWS_PER_FEATURE, MOST_FEATURES, MOST_ENTRIES // len(obs))
    budget = max(budget, FEWEST_FEATURES)
    basis: Basis = Tiles.within(budget, scales)
    if is_listed.any():
        counts = Representation(log, obs, listing, scales, basis, features_of(basis, scales, obs))
        if not _may_identify_episodes(counts, own_visits) or _beats_tiles_alone(counts):
            return counts
    if sum(not scale.is_category for scale in scales) > 1:
        candidates = [basis, HiddenLayer.within(budget, scales, rng)]
        basis = candidates[int(np.argmin(_held_out_losses(log, obs, scales, candidates)))]
    unlisted = np.full(len(obs), -1)
    return Representation(log, obs, unlisted, scales, basis, features_of(basis, scales, obs))


def _visits_in_own_block(log: Decisions) -> Integers:
    """For each transition, count its state's visits in the same episode, or part of a long one."""
    pairs = log.block * log.n_states + log.state
    _, places, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.asarray(counts[places])


def _may_identify_episodes(counts: Representation, own_visits: Integers) -> bool:
    """Return whether a finely measured quantity leaves few episodes in each state."""
    if all(scale.is_category or len(scale.knots) <= max(RESOLUTIONS) for scale in counts.scales):
        return False
    log = counts.log
    shares = (own_visits - 1) / np.maximum(log.by_state(None) - 1, 1)[log.state]
    by_chance = log.by_block(None)[log.block] / len(log)
    return bool((shares - by_chance).mean() > MOST_FROM_OWN_EPISODE)


def _beats_tiles_alone(counts: Representation) -> bool:
    """Return whether the counts bring the values nearer to the λ-returns of held-out episodes."""
    log, tiles = counts.log, replace(counts, listing=np.full(len(counts.obs), -1))
    trace, leads = Trace(log, LAM), np.empty(len(log))
    pairs = zip(counts.evaluator().fold_values, tiles.evaluator().fold_values, strict=True)
    for held_out, (counted, tiled) in zip(log.folds, pairs, strict=True):
        # This is half the difference of their squared errors, against the returns of their mean.
        errors = trace.back(log.td_errors((counted + tiled) / 2))
        leads[held_out] = ((counted - tiled)[log.state] * errors)[held_out]
    return Estimate.total(log.by_block(leads)).lower_bound(SURELY) > 0


def _held_out_losses(
    log: Decisions, obs: Floats, scales: list[Scale], candidates: list[Basis]
) -> list[float]:
    """Return how far each basis's values are from the λ-returns of a fold that they did not see."""
    log, states = log.sample(MOST_ROWS_TO_COMPARE)
    obs, unlisted, found = obs[states], np.full(len(states), -1), []
    for basis in candidates:
        features = features_of(basis, scales, obs)
        evaluator = Representation(log, obs, unlisted, scales, basis, features).evaluator()
        weights = evaluator.logged_weights(evaluator.equations.without(log.folds[0]))
        found.append(evaluator.features.times(weights))
    # All are compared with the same returns, so that none can gain by being flat.
    mean = np.mean(found, axis=0)
    returns = mean[log.state] + evaluator.equations.trace.back(log.td_errors(mean))
    return [float(np.square(values[log.state] - returns)[log.folds[0]].mean()) for values in found]
