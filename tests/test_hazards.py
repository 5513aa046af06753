"""The defaults find a way round a hazard, at whose edge the rewards jump."""

from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest

import fastvfa as fv
from seeds import assert_most_seeds_reach

STRIDES = 0.05 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


def is_within(places, centre, radius):
    return np.linalg.norm(places - centre, axis=-1) < radius


def at_goal(places):
    return places.sum(axis=-1) > 1.8


def marsh(places):
    return -1.0 - 30 * is_within(places, [0.5, 0.6], 0.2), at_goal(places)


def pit(places):
    falls = is_within(places, [0.6, 0.5], 0.2)
    return 1.0 * at_goal(places) - falls, at_goal(places) | falls


def moved(places, actions, rng):
    return np.clip(places + STRIDES[actions] + rng.normal(0, 0.01, places.shape), 0, 1)


class Field(gymnasium.Env):
    """A walk across the unit square to its far corner. `ground` gives the reward and the end."""

    observation_space = gymnasium.spaces.Box(0, 1, (2,), np.float64)
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, ground):
        self.ground = ground

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.elapsed = self.np_random.uniform(0, 0.3, 2), 0
        return self.place, {}

    def step(self, action):
        self.place, self.elapsed = moved(self.place, action, self.np_random), self.elapsed + 1
        reward, ends = self.ground(self.place)
        return self.place, float(reward), bool(ends), self.elapsed == 150, {}


def scattered_steps(ground, seed, rows=20_000):
    rng = np.random.default_rng(seed)
    obs, action = rng.random((rows, 2)), rng.integers(4, size=rows)
    next_obs = moved(obs, action, rng)
    reward, ends = ground(next_obs)
    return fv.Transitions(obs=obs, action=action, reward=reward, next_obs=next_obs, terminated=ends)


def share_that_arrive(agent, ground):
    """The share of episodes that reach the goal by a short way, and never touch the hazard."""
    found = fv.evaluate(agent, Field(ground), episodes=20, seed=0)
    harmless = 1 if ground is pit else -found.lengths
    return np.mean((found.returns == harmless) & (found.lengths < 60))


@pytest.mark.parametrize("method", [fv.LSPI, fv.FittedQ])
@pytest.mark.parametrize("ground", [marsh, pit])
def test_a_log_gives_a_way_round_the_hazard(method, ground):
    def score(seed):
        data = scattered_steps(ground, seed)
        return share_that_arrive(method(fv.features_for(data), 4).fit(data), ground)

    assert_most_seeds_reach(0.7, score)


@pytest.mark.parametrize("method", [fv.LSPI, fv.FittedQ])
def test_a_cell_that_a_log_never_leaves_is_no_escape_from_costs(method):
    data = fv.Transitions(obs=[0.1, 0.1], action=[0, 1], reward=[-1, -2], next_obs=[0.1, 0.9])
    agent = method(fv.TileCoder(0, 1, tiles=2, tilings=1), 2, gamma=0.9).fit(data)
    # That cell is worth the mean reward for ever, which is -15.
    assert agent.q_values(0.1) == pytest.approx([-10, -2 + 0.9 * -15], rel=1e-3)


def test_a_coarse_grid_supports_the_whole_range_of_its_log():
    data = scattered_steps(marsh, 0, rows=4_000)
    agent = fv.LSPI(fv.features_for(data), 4).fit(data)
    assert agent.features.tilings == 1
    assert agent.supported(data.obs)[np.arange(len(data)), data.action].all()


@pytest.mark.once
@pytest.mark.parametrize(("method", "steps"), [(fv.LSPI, 30_000), (fv.StreamQ, 50_000)])
def test_learning_in_the_environment_finds_the_way_too(method, steps):
    def score(seed):
        agent = method.for_env(Field(marsh), seed=seed)
        agent.learn(Field(marsh), steps, progress=False)
        return share_that_arrive(agent, marsh)

    assert_most_seeds_reach(0.7, score)


@pytest.mark.parametrize("seed", range(3))
def test_the_actions_own_costs_do_not_hide_a_jump(seed):
    data = scattered_steps(marsh, seed)
    endless = replace(data, terminated=np.zeros(len(data), bool))
    assert fv.features_for(replace(endless, reward=data.reward - 50 * data.action)).tilings == 1


def test_a_jump_is_found_at_the_end_of_a_long_sorted_table():
    data = scattered_steps(marsh, 0, rows=300_000)
    columns = dict(zip("xyuv", np.c_[data.obs, data.next_obs].T, strict=True))
    frame = pd.DataFrame(columns).assign(move=data.action, reward=data.reward, done=data.terminated)
    frame = frame.sort_values("reward", ascending=False)
    roles = {"obs": ["x", "y"], "next_obs": ["u", "v"], "action": "move", "terminated": "done"}
    found = fv.fit_table(frame, method=fv.LSPI, **roles).model.features
    assert (found.tilings, found.tiles) == (1, fv.features_for(data).tiles)


def test_each_category_keeps_its_own_cells_in_a_grid(rng):
    place, move, lane = rng.random(8_000), rng.integers(2, size=8_000), rng.choice([*"abc"], 8_000)
    frame = pd.DataFrame({"x": place, "lane": lane, "move": move, "u": place + 0.1 * move})
    frame = frame.assign(next_lane=lane, reward=-30.0 * (place > 0.62))
    roles = {"obs": ["x", "lane"], "next_obs": ["u", "next_lane"], "action": "move"}
    grid = fv.features_for(fv.Transitions.from_table(frame, **roles, ends="truncated"))
    assert grid.tilings == 1
    assert len(np.unique(grid.indices([[0.5, code] for code in range(3)]))) == 3


@pytest.mark.parametrize("method", [fv.LSTD, fv.RecursiveLSTD, fv.LSTDQ])
def test_a_constant_added_to_the_rewards_only_shifts_the_values_on_a_grid(method):
    def weights(shift):
        steps = {"obs": [0.1, 0.1], "next_obs": [0.1, 0.9], "action": [0, 0], "next_action": [0, 1]}
        data = fv.Transitions(**steps, reward=np.array([-1, -2]) + shift)
        grid, n_actions = fv.TileCoder(0, 1, tiles=2, tilings=1), [2] * (method is fv.LSTDQ)
        return method(grid, *n_actions, gamma=0.9).fit(data).weights

    assert weights(100) == pytest.approx(weights(0) + 1_000)


@pytest.mark.parametrize("seed", range(3))
def test_tiles_overlap_if_the_actions_move_far_less_than_a_cell(seed):
    data = scattered_steps(marsh, seed)
    slowed = replace(data, next_obs=data.obs + (data.next_obs - data.obs) / 10)
    assert fv.features_for(slowed).tilings > 1


@pytest.mark.parametrize("seed", range(3))
def test_the_choice_does_not_depend_on_the_units(seed):
    data = scattered_steps(marsh, seed)
    rescaled = {"obs": 300 + data.obs / 1e3, "next_obs": 300 + data.next_obs / 1e3}
    assert fv.features_for(replace(data, **rescaled, reward=data.reward * 1e-9)).tilings == 1
    endless = replace(data, reward=data.reward + 1e6, terminated=np.zeros(len(data), bool))
    assert fv.features_for(endless).tilings == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "reward",
    [
        pytest.param(lambda data, rng: -np.square(data.obs - 0.7).sum(axis=1), id="a slope"),
        pytest.param(lambda data, rng: rng.normal(size=len(data)), id="noise"),
        pytest.param(lambda data, rng: -np.ones(len(data)), id="a constant"),
        pytest.param(lambda data, rng: data.terminated - 1.0, id="a free last step"),
    ],
)
def test_tiles_overlap_where_no_jump_could_mislead(reward, seed):
    data = scattered_steps(marsh, seed)
    data = replace(data, reward=reward(data, np.random.default_rng(seed + 10)))
    assert fv.features_for(data).tilings > 1


def test_tiles_overlap_if_every_episode_has_one_step():
    data = scattered_steps(marsh, 0)
    assert fv.features_for(replace(data, terminated=np.ones(len(data), bool))).tilings > 1


def test_a_predictor_keeps_overlapping_tiles():
    assert fv.features_for(scattered_steps(marsh, 0), n_actions=1).tilings > 1
