import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.envs.registry import NATIVE
from streams import random_mdp

TWINS = ["MountainCar-v0", "CartPole-v1", "Acrobot-v1"]


@pytest.mark.parametrize("env_id", TWINS)
def test_twins_run_in_lock_step_with_gymnasium(rng, env_id):
    ours, theirs = fv.envs.make(env_id), gymnasium.make(env_id)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    agent = fv.Sarsa.for_env(env_id, seed=0)
    agent.learn(env_id, 200_000)
    endings = set()
    for episode in range(16):
        seed = 5 if episode == 0 else None
        obs, _ = ours.reset(seed=seed)
        assert_allclose(obs, theirs.reset(seed=seed)[0], atol=1e-7)
        outcome = [0, False, False]
        while not any(outcome[1:]):
            # Good and random episodes in turn reach the goals, the walls and the time limits.
            action = agent.act(obs, greedy=True) if episode % 2 else rng.integers(agent.n_actions)
            obs, *outcome, _ = ours.step(action)
            their_obs, *their_outcome, _ = theirs.step(action)
            assert outcome == their_outcome
            assert obs.dtype == their_obs.dtype
            assert_allclose(obs, their_obs, atol=1e-6)
            assert_allclose(ours.state, theirs.unwrapped.state, atol=1e-12)
            ours.state = theirs.unwrapped.state  # or chaos would magnify the last bit
        endings.add(tuple(outcome[1:]))
    assert {(True, False), (False, True)} <= endings


@pytest.mark.parametrize("env_id", TWINS)
def test_twins_agree_far_from_the_usual_states(rng, env_id):
    ours, theirs = fv.envs.make(env_id), gymnasium.make(env_id).unwrapped
    reach = {
        "MountainCar-v0": [1.2, 0.07],
        "CartPole-v1": [3, 9, 40, 9],
        "Acrobot-v1": [3, 3, 12, 28],
    }
    for _ in range(500):
        ours.reset(), theirs.reset()
        ours.state = theirs.state = rng.uniform(-1, 1, len(ours.state)) * reach[env_id]
        assert ours.step(0)[1:3] == theirs.step(0)[1:3]
        assert_allclose(ours.state, theirs.state, atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*infinity", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("env", [*map(fv.envs.make, NATIVE)], ids=type)
def test_native_environments_keep_gymnasiums_contract(env):
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    good, bad, cause = ([0], [9, 9], "shape") if env.action_space.shape else (0, 9, "action is 9")
    assert_array_equal(twin.step(good)[0], env.step(good)[0])
    assert_array_equal(twin.reset()[0], env.reset()[0])
    with pytest.raises(ValueError, match=cause):
        env.step(bad)
    with pytest.raises(ValueError, match="state"):
        env.state = env.state * np.nan


def test_a_step_needs_an_open_episode():
    with pytest.raises(ValueError, match="call reset"):
        fv.envs.CartPole().step(0)


def test_a_finite_mdp_follows_its_tables(rng):
    transitions, _ = random_mdp(rng, 4, 2)
    rewards, start = rng.normal(size=transitions.shape), [0.25, 0.75, 0, 0]
    env = fv.FiniteMDP(transitions, rewards, start=start, terminal=[3])
    data = fv.collect(env, steps=200_000, seed=0)
    counts = np.zeros_like(transitions)
    np.add.at(counts, (data.obs, data.action, data.next_obs), 1)
    assert_allclose(counts[:3] / counts[:3].sum(axis=2, keepdims=True), transitions[:3], atol=0.02)
    assert_array_equal(data.reward, rewards[data.obs, data.action, data.next_obs])
    assert_array_equal(data.terminated, data.next_obs == 3)
    assert data.obs[1:][data.terminated[:-1]].mean() == pytest.approx(0.75, abs=0.02)


def test_a_finite_mdp_shows_its_masks_and_observations(rng):
    transitions, rewards = random_mdp(rng, 3, 3)
    masks = ~np.eye(3, dtype=bool)
    env = fv.FiniteMDP(transitions * masks[..., None], rewards, masks=masks, observations=np.eye(3))
    data = fv.collect(env, steps=500, seed=0)
    assert masks[data.obs.argmax(axis=1), data.action].all()
    assert_array_equal(data.next_mask, data.next_obs == 0)
    assert env.reset()[1]["action_mask"].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"transitions": np.ones((2, 1, 2))}, "state 0 by action 0: the probabilities sum to 2"),
        ({"transitions": np.ones((2, 1, 3))}, "transitions has shape"),
        ({"rewards": [[np.nan], [0]]}, "rewards"),
        ({"rewards": [0, 0]}, "rewards has shape"),
        ({"start": 2}, "start"),
        ({"start": [2, -1]}, "start"),
        ({"terminal": [-1]}, "terminal"),
        ({"terminal": [0]}, "start includes a terminal state"),
    ],
)
def test_bad_tables_name_their_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        fv.FiniteMDP(**{"transitions": np.full((2, 1, 2), 0.5), "rewards": [[0], [0]], **change})


def test_a_chain_refuses_a_reward_for_a_state_that_it_lacks():
    with pytest.raises(ValueError, match="states from 0 to 3"):
        fv.envs.chain_walk(4, rewarded=[7])


@pytest.mark.parametrize("env_id", [*TWINS, "Pendulum-v1", "MountainCarContinuous-v0"])
def test_the_core_sees_the_same_float32_observations_as_python(env_id):
    env = fv.envs.make(env_id)
    seen = [env._native.reset()[0], env._native.step(env.action_space.sample())[0]]
    assert_array_equal(seen, np.float32(seen))


@pytest.mark.parametrize("env_id", TWINS)
def test_a_copy_in_mid_episode_keeps_every_bit_of_the_state(rng, env_id):
    env = fv.envs.make(env_id)
    env.reset(seed=0)
    for action in rng.integers(env.action_space.n, size=300):
        twin = copy.deepcopy(env)
        twin.step(action)
        _, _, terminated, truncated, _ = env.step(action)
        assert_array_equal(twin.state, env.state)
        if terminated or truncated:
            env.reset()
