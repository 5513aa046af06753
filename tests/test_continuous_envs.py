"""The native environments whose action is a real number."""

import copy

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

PENDULUM, CAR = "Pendulum-v1", "MountainCarContinuous-v0"
both = pytest.mark.parametrize("env_id", [PENDULUM, CAR])


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_they_run_in_lock_step_with_gymnasium(rng, env_id, dtype):
    ours, theirs = fv.envs.make(env_id), gymnasium.make(env_id)
    assert isinstance(ours, fv.envs.Pendulum | fv.envs.MountainCarContinuous)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    endings, fastest = set(), 0
    for episode in range(6):
        seed = 5 if episode == 0 else None
        obs, _ = ours.reset(seed=seed)
        assert_allclose(obs, theirs.reset(seed=seed)[0], atol=1e-7)
        ended, found, expected = [False, False], [], []
        while not any(ended):
            # Pushing along the motion reaches the goal and the limits. Some actions are clipped.
            push = np.sign(obs[-1]) * (episode % 2) + rng.normal(scale=0.5)
            action = (push * ours.action_space.high).astype(dtype)
            obs, reward, *ended, _ = ours.step(action)
            their_obs, their_reward, *their_ended, _ = theirs.step(action)
            assert ended == their_ended
            assert obs.dtype == their_obs.dtype
            assert np.abs(obs - their_obs).max() <= 1e-6
            found.append([reward, *ours.state])
            expected.append([their_reward, *theirs.unwrapped.state])
            fastest = max(fastest, obs[-1])
            ours.state = theirs.unwrapped.state  # or chaos would magnify the last bit
        # Rounding to float32 in the wrong place would show at 1e-8.
        assert_allclose(found, expected, rtol=0, atol=1e-9)
        endings.add(tuple(ended))
    assert (False, True) in endings
    assert (True, False) in endings if env_id == CAR else fastest == 8


@both
def test_they_agree_with_gymnasium_far_from_the_usual_states(rng, env_id):
    ours, theirs = fv.envs.make(env_id), gymnasium.make(env_id).unwrapped
    for trial in range(1000):
        ours.reset(), theirs.reset()
        state = rng.uniform(-1, 1, 2) * ([1.3, 0.09] if env_id == CAR else [100, 12])
        ours.state = theirs.state = (
            state.astype(np.float32) if env_id == CAR and trial % 2 else state
        )
        action = rng.normal(size=1, scale=2).astype(np.float32)
        assert ours.step(action)[1:3] == pytest.approx(theirs.step(action)[1:3], abs=1e-9)
        assert np.abs(ours.state - theirs.state).max() <= 1e-9


@both
@pytest.mark.parametrize(
    ("action", "error", "cause"),
    [
        ([np.nan], ValueError, "action must be finite, got nan"),
        ([np.inf], ValueError, "action must be finite, got inf"),
        (0.5, ValueError, r"action has shape \(\); expected \(1,\)"),
        ([0.5, 0.5], ValueError, r"action has shape \(2,\); expected \(1,\)"),
        (["left"], TypeError, "action must be real numbers"),
    ],
)
def test_a_bad_action_is_refused_and_changes_nothing(env_id, action, error, cause):
    env = fv.envs.make(env_id)
    with pytest.raises(ValueError, match="call reset"):
        env.step([0])
    env.reset(seed=0)
    before = env.state
    with pytest.raises(error, match=cause):
        env.step(action)
    assert_array_equal(env.state, before)


@both
def test_a_vector_of_them_is_gymnasiums(env_id):
    ours = fv.envs.make_vec(env_id, 3, max_episode_steps=7)
    theirs = gymnasium.make_vec(env_id, 3, vectorization_mode="sync", max_episode_steps=7)
    assert ours.action_space == theirs.action_space
    assert_allclose(ours.reset(seed=1)[0], theirs.reset(seed=1)[0], atol=1e-7)
    with pytest.raises(ValueError, match="an action must be finite"):
        ours.step([[0], [0], [np.nan]])
    with pytest.raises(ValueError, match=r"expected \(3, 1\)"):
        ours.step([0, 0, 0])
    ours.action_space.seed(0)
    for _ in range(20):
        actions = 2 * ours.action_space.sample()
        ours = copy.deepcopy(ours)
        for own, their in zip(ours.step(actions)[:4], theirs.step(actions)[:4], strict=True):
            assert_allclose(own, their, atol=1e-6)


@both
def test_levels_are_not_saved_and_leave_step_alone(env_id):
    plain, levelled = fv.envs.make(env_id), fv.envs.make(env_id)
    levelled._native.use_levels([-1, 1])
    plain.reset(seed=0), levelled.reset(seed=0)
    assert_array_equal(levelled.step([0.3])[0], plain.step([0.3])[0])
    np.testing.assert_equal(levelled._state(), plain._state())


def test_bad_levels_are_refused():
    with pytest.raises(ValueError, match="at least one"):
        fv.envs.Pendulum()._native.use_levels([])
    with pytest.raises(ValueError, match="finite"):
        fv.envs.Pendulum()._native.use_levels([0, np.nan])
    with pytest.raises(ValueError, match="Box"):
        fv.envs.CartPole()._native.use_levels([0, 1])


def test_a_pendulum_that_has_spun_for_a_long_time_can_be_copied():
    env = fv.envs.Pendulum()
    env.reset()
    env.state = [1e8, 8]
    assert_array_equal(copy.deepcopy(env).step([1])[0], env.step([1])[0])


@both
@pytest.mark.parametrize("copies", [1, 3])
def test_the_loop_takes_the_same_steps_as_in_gymnasium(env_id, copies):
    ours = fv.envs.make_vec(env_id, copies)
    theirs = gymnasium.make_vec(env_id, copies, vectorization_mode="sync")
    agent = fv.Sarsa.for_env(env_id, levels=7, epsilon=1, seed=0)
    own, their = (fv.collect(envs, steps=60, policy=agent, seed=1) for envs in (ours, theirs))
    assert len(np.unique(own.action)) > 3
    for column in ("action", "reward", "next_obs"):
        assert_allclose(getattr(own, column), getattr(their, column), atol=1e-6)
