"""DQN on the native network: known answers, and learning with the defaults."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.cli import main
from seeds import assert_most_seeds_reach
from streams import random_mdp
from toy_envs import Catch, Corridor

QUICK = {"learning_starts": 0, "target_update_interval": 20, "averaging": 50, "seed": 0}


def table(q, **settings):
    """A network with no hidden layer on one-hot states, which holds `q` as a table would."""
    states, actions = np.shape(q)
    agent = fv.DQN(fv.OneHot(states), actions, hidden=(), **QUICK | settings)
    agent.weights = np.concatenate([[0] * states, [1] * (states + 1), np.ravel(q), [0] * actions])
    return agent


def settled_value(agent, *row, **options):
    """What q(0, 0) comes to on one row, while the target network stays as it was."""
    agent.update(0, 0, *row, **options)
    return agent.q_values(0)[0]


FIXED_TARGET = {"target_update_interval": 10**9, "gradient_steps": 3000, "learning_rate": 0.01}


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(
    ("flags", "options", "target"),
    [
        ((False, False), {}, 5.5),
        ((False, True), {}, 5.5),
        ((True, False), {}, 1),
        ((True, True), {}, 1),
        ((False, False), {"next_mask": [0, 1]}, 1.9),
        ((False, False), {"discount": 0.2}, 2),
    ],
)
def test_targets_respect_endings_and_masks(double, flags, options, target):
    agent = table([[0, 0], [5, 1]], gamma=0.9, double=double, **FIXED_TARGET)
    assert settled_value(agent, 1, 1, *flags, **options) == pytest.approx(target, abs=0.02)


def test_q_values_reach_those_of_value_iteration(rng):
    transitions, rewards = random_mdp(rng)
    q = np.zeros_like(rewards)
    for _ in range(200):
        q = rewards + 0.7 * transitions @ q.max(axis=1)
    data = fv.collect(fv.FiniteMDP(transitions, rewards), steps=30_000, seed=0)
    agent = fv.DQN(fv.OneHot(5), 3, hidden=[32], gamma=0.7, seed=0).fit(data, updates=0)
    assert_allclose(agent.q_values(np.arange(5)), q, atol=0.1)


def test_a_shuffled_log_needs_no_order_unless_n_step_is_given(rng):
    data = fv.collect("CartPole-v1", steps=500, seed=0)[rng.permutation(500)]
    assert fv.DQN(4, 2, seed=0).fit(data, updates=10).updates == 10
    with pytest.raises(ValueError, match=r"row \d+: obs is not the next_obs"):
        fv.DQN(4, 2, n_step=3).fit(data)


@pytest.mark.once
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_an_action_that_a_region_of_the_log_lacks_is_not_chosen_there(seed):
    rng = np.random.default_rng(seed)
    obs = rng.uniform(-1, 1, (4001, 1))
    action = np.where(obs[:-1, 0] < 0, rng.integers(2, size=4000), 0)
    reward = np.where(action == 1, -0.5, -1) - 2 * np.maximum(obs[:-1, 0], 0)
    data = fv.Transitions(obs=obs[:-1], action=action, reward=reward, next_obs=obs[1:])
    agent = fv.DQN(1, 3, gamma=0.9, seed=seed).fit(data, updates=20_000)
    states = [[-0.9], [-0.5], [-0.2], [0.3], [0.6], [0.9]]
    assert agent.act(states, greedy=True).tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.once
@pytest.mark.long
def test_a_log_of_a_good_policy_gives_a_good_policy():
    data = fv.collect(
        "CartPole-v1", steps=5_000, policy=lambda obs: int(obs @ [0.1, 0.2, 3, 1] > 0), seed=0
    )

    def score(seed):
        agent = fv.DQN.for_env("CartPole-v1", seed=seed).fit(data, updates=30_000)
        return fv.evaluate(agent, "CartPole-v1", episodes=20, seed=0).mean

    assert_most_seeds_reach(400, score)


@pytest.mark.once
@pytest.mark.long
@pytest.mark.parametrize(
    ("env", "steps", "least"),
    [("CartPole-v1", 50_000, 400), ("Acrobot-v1", 50_000, -130), ("MountainCar-v0", 100_000, -135)],
)
def test_the_defaults_solve_classic_control(env, steps, least):
    def score(seed):
        agent = fv.DQN.for_env(env, seed=seed)
        agent.learn(env, steps)
        return fv.evaluate(agent, env, episodes=30, seed=0).mean

    assert_most_seeds_reach(least, score)


@pytest.mark.parametrize("options", [{}, {"dueling": True, "prioritized": True, "n_step": 2}])
def test_it_learns_a_python_environment_with_numbered_states(options):
    agent = fv.DQN.for_env(Corridor(), gamma=0.8, **QUICK | options)
    agent.learn(Corridor(), 3_000)
    assert agent.act([0, 1, 2, 3], greedy=True).tolist() == [1] * 4


def test_illegal_actions_are_never_taken(rng):
    masks = np.eye(5, 3, dtype=bool) | [False, False, True]
    env = fv.FiniteMDP(*random_mdp(rng), masks=masks, max_episode_steps=9)
    agent = fv.DQN.for_env(env, **QUICK | {"learning_starts": 100})
    agent.learn(env, 500)  # the environment refuses an illegal action
    data = fv.collect(env, steps=500, policy=agent, seed=0)
    assert masks[data.obs, data.action].all()


def test_updates_follow_the_schedule_of_stable_baselines3():
    agent = fv.DQN(4, 2, learning_starts=100, train_freq=4, gradient_steps=3, seed=0)
    agent.learn("CartPole-v1", 100)
    assert agent.updates == 0
    agent.learn("CartPole-v1", 43)
    assert agent.updates == 30


@pytest.mark.parametrize(
    ("settings", "updates"),
    [
        ({}, 96),
        ({"train_freq": 1}, 96 // 4),
        ({"train_freq": 3, "gradient_steps": 2}, 96 // 12 * 2),
        ({"train_freq": 3, "gradient_steps": -1}, 96),
    ],
)
def test_train_freq_counts_steps_of_all_the_environments_as_stable_baselines3_does(
    settings, updates
):
    agent = fv.DQN(4, 2, learning_starts=24, hidden=(), seed=0, **settings)
    agent.learn(gymnasium.make_vec("CartPole-v1", 4), 120)
    assert agent.updates == updates


def test_a_run_resumes_bit_for_bit(tmp_path):
    whole, half = (fv.DQN(4, 2, buffer_size=300, dueling=True, **QUICK) for _ in range(2))
    whole.learn("CartPole-v1", 1_000)
    half.learn("CartPole-v1", 503)
    half.save(tmp_path / "half.vfa")
    resumed = fv.load(tmp_path / "half.vfa")
    resumed.learn("CartPole-v1", 497)
    assert_array_equal(resumed.weights, whole.weights)


def test_weights_carry_the_whole_function_to_one_row_or_many(rng):
    agent, other = fv.DQN(4, 2, **QUICK), fv.DQN(4, 2)
    agent.learn("CartPole-v1", 300)
    other.weights, obs = agent.weights, rng.normal(size=(601, 4))
    assert_array_equal(other.q_values(obs), [agent.q_values(one) for one in obs])
    assert_array_equal(other.act(obs, greedy=True), agent.q_values(obs).argmax(axis=1))


def test_the_units_of_observations_and_rewards_do_not_matter():
    data = fv.collect("CartPole-v1", steps=300, seed=0)
    unit, offset = np.array([1e-6, 1, 1e4, 1e9]), np.array([0, 5, 0, 0])
    moved = data._with(
        obs=data.obs * unit + offset,
        next_obs=data.next_obs * unit + offset,
        reward=data.reward * 1e-5,
    )
    values = [fv.DQN(4, 2, seed=0).fit(d, updates=100).q_values(d.obs) for d in (data, moved)]
    assert_allclose(values[0], values[1] * 1e5, atol=0.02)


def test_divergence_is_reported_and_leaves_finite_weights():
    agent = fv.DQN(4, 2, learning_rate=1e3, hidden=[64] * 4, loss="squared", **QUICK)
    with pytest.raises(fv.DivergenceError, match="learning_rate"):
        agent.learn("CartPole-v1", 5_000)
    assert np.isfinite(agent.weights).all()


def test_what_single_precision_or_a_byte_cannot_hold_is_refused():
    with pytest.raises(ValueError, match=r"dimension 1 .* ±1e15"):
        fv.DQN(2, 2).begin([0, 1e20])
    with pytest.raises(ValueError, match="reward"):
        fv.DQN(2, 2).update([0, 0], 0, 1e20, [0, 0])
    for pixel in (0.5, 256, -1):
        with pytest.raises(ValueError, match="0 to 255"):
            fv.DQN(2, 2, obs_dtype=np.uint8).begin([0, pixel])
    with pytest.raises(ValueError, match="empty"):
        fv.DQN(2, 2).train(1)


@pytest.mark.once
def test_the_command_line_trains_and_resumes(tmp_path):
    whole, half = str(tmp_path / "whole.vfa"), str(tmp_path / "half.vfa")
    train = ["train", "CartPole-v1", "--episodes", "2", "--steps"]
    assert main([*train, "3000", "--agent", "dqn", "--set", "hidden=(16,)", "--out", whole]) == 0
    assert main([*train, "1500", "--agent", "dqn", "--set", "hidden=(16,)", "--out", half]) == 0
    assert main([*train, "1500", "--resume", half, "--out", half]) == 0
    assert_array_equal(fv.load(half).weights, fv.load(whole).weights)
    assert main([*train, "1", "--resume", half, "--agent", "sarsa"]) == 2


@pytest.mark.once
def test_it_needs_no_pytorch_and_says_how_to_get_it():
    program = """
import sys, fastvfa as fv
agent = fv.DQN.for_env("CartPole-v1")
agent.learn("CartPole-v1", 1100)
assert "torch" not in sys.modules
sys.modules["torch"] = None
for ask in (agent.to_torch, lambda: fv.DQN((9, 9), 2, network="conv")):
    try:
        ask()
    except ModuleNotFoundError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.count('pip install ".[torch]"') == 2


@pytest.mark.once
@pytest.mark.long
def test_a_rare_large_loss_counts_in_full():
    action, nothing = np.arange(40_000) % 2, np.zeros(40_000)
    reward = np.where(action == 0, 0.1, 0.2) - 250 * (np.arange(40_000) % 1000 == 1)
    data = fv.Transitions(
        obs=nothing, action=action, reward=reward, next_obs=nothing, terminated=nothing + 1
    )
    assert_allclose(fv.DQN((), 2, seed=0).fit(data, updates=0).q_values(0), [0.1, -0.3], atol=0.1)


def test_each_label_in_an_observation_gets_inputs_of_its_own():
    parts = {
        "a": spaces.Discrete(40, start=-3),
        "b": spaces.Box(0, 9, (2,)),
        "c": spaces.MultiBinary(1),
    }
    env = Corridor(spaces.Dict(parts), lambda cell: {"a": cell, "b": [2.5, 7], "c": [1]})
    agent = fv.DQN.for_env(env, hidden=(), normalize=False)
    agent.learn(env, 10)
    matrix = np.arange(43 * 3).reshape(43, 3)
    agent.weights = np.concatenate([[0] * 43, [1] * 44, matrix.ravel(), [0] * 3])
    assert_allclose(agent.q_values(env.show(4)), [2.5, 7, 1] @ matrix[:3] + matrix[3 + 7])
    with pytest.raises(ValueError, match=r"dimension 0 .* 40 whole numbers from -3"):
        agent.q_values(env.show(37))


def test_stacked_frames_are_noticed():
    agent = fv.DQN.for_env(gymnasium.wrappers.FrameStackObservation(Catch(), 4))
    assert (agent.obs_shape, agent.obs_dtype, agent.frame_stack) == ((4, 7, 5), "uint8", 4)


def test_fit_keeps_a_log_that_is_longer_than_the_buffer():
    state = np.arange(2_000) // 1_000
    data = fv.Transitions(
        obs=state, action=0 * state, reward=5 - state, next_obs=state, terminated=state >= 0
    )
    agent = fv.DQN((), 1, buffer_size=50, seed=0).fit(data, updates=5_000)
    assert_allclose(agent.q_values([0, 1]), [[5], [4]], atol=0.05)
