"""Feature maps of every kind, each with a way to draw observations for it."""

from dataclasses import dataclass

import numpy as np

import fastvfa as fv

N_ACTIONS = 3
BOX = [0, 0], [1, 1]
SPOTS = np.array([[0.5, 7], [0.25, 7], [0.5, -3], [0, 0], [9041, 0.125]])


def point(rng):
    return rng.random(2)


def indices(rng):
    return rng.integers(12, size=4)  # often repeated


def signed_pair(rng):
    # Whole values of both signs make traces cancel to exactly zero.
    active = indices(rng)
    return active, rng.integers(-1, 2, size=12)[active] / 2


KINDS = {
    "tiles": (fv.TileCoder(*BOX, tiles=3, tilings=4), point),
    "hashed": (fv.TileCoder(*BOX, tiles=9, tilings=5, size=32, groups=[[0], [0, 1]]), point),
    "one-hot": (fv.OneHot(7), lambda rng: rng.integers(7)),
    "lookup": (fv.Lookup(SPOTS), lambda rng: SPOTS[rng.integers(len(SPOTS))]),
    "fourier": (fv.Fourier(*BOX, order=2), point),
    "polynomial": (fv.Polynomial(*BOX, degree=2), point),
    "rbf": (fv.RBF.grid(*BOX, per_dim=3), point),
    "dense": (fv.DenseInput(5), lambda rng: rng.normal(size=5) * (rng.random(5) < 0.7)),
    "sparse": (fv.SparseInput(12), indices),
    "signed": (fv.SparseInput(12), signed_pair),
    "mixed": (
        fv.Concat(fv.TileCoder(*BOX, tiles=2, tilings=2), fv.Fourier(*BOX, order=1), fv.Bias()),
        point,
    ),
    "sparse+bias": (fv.Concat(fv.SparseInput(12), fv.Bias()), signed_pair),
}
AGENT_KINDS = {**KINDS, "action": (fv.ActionInput(4), lambda rng: rng.normal(size=(N_ACTIONS, 4)))}


@dataclass
class Row:
    obs: object
    action: int
    reward: float
    next_obs: object
    terminated: bool
    truncated: bool
    next_action: int
    next_mask: np.ndarray

    @property
    def ends(self):
        return self.terminated or self.truncated


def random_rows(draw, rng, count, end_chance=0.02):
    """Rows in time order, with both kinds of ending."""
    rows, obs, action = [], draw(rng), 0
    for _ in range(count):
        next_action = int(rng.integers(N_ACTIONS))
        mask = (rng.random(N_ACTIONS) < 0.7) | (np.arange(N_ACTIONS) == next_action)
        terminated, truncated = (rng.random(2) < end_chance).tolist()
        row = Row(obs, action, rng.normal(), draw(rng), terminated, truncated, next_action, mask)
        rows.append(row)
        obs, action = (draw(rng), 0) if row.ends else (row.next_obs, next_action)
    return rows


def stacked(observations):
    if isinstance(observations[0], tuple):
        return tuple(np.array(part) for part in zip(*observations, strict=True))
    return np.array(observations)


def as_transitions(rows, *extra, **columns):
    names = "obs", "action", "reward", "next_obs", "terminated", "truncated", *extra
    return fv.Transitions(
        **{n: stacked([getattr(row, n) for row in rows]) for n in names}, **columns
    )


def action_features(features, obs):
    """x(s, a) for each action, as rows over the flattened weights."""
    x = features(obs)
    return x if x.ndim == 2 else np.kron(x, np.eye(N_ACTIONS))


def random_mdp(rng, n_states=5, n_actions=N_ACTIONS):
    transitions = rng.dirichlet(np.full(n_states, 0.5), size=(n_states, n_actions))
    return transitions, rng.normal(size=(n_states, n_actions))
