"""PQN: its returns against the recursion, its environments, and what it learns."""

import copy

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from seeds import assert_most_seeds_reach

N_STATES, N_ACTIONS = 5, 3


def random_task(rng):
    chances = rng.dirichlet(np.ones(N_STATES), (N_STATES, N_ACTIONS))
    rewards = rng.normal(size=(N_STATES, N_ACTIONS))
    return fv.FiniteMDP(chances, rewards, terminal=[N_STATES - 1], max_episode_steps=6)


class Recorded(gymnasium.Wrapper):
    """Keeps each step, and forbids one action in each state."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **options):
        self.state, _ = self.env.reset(**options)
        return self.state, {}

    def step(self, action):
        state, (self.state, reward, terminated, truncated, _) = self.state, self.env.step(action)
        self.steps.append((state, action, reward, self.state, terminated, truncated))
        return self.state, reward, terminated, truncated, {}

    def action_masks(self):
        return np.arange(N_ACTIONS) != self.state % N_ACTIONS


@pytest.mark.parametrize("n_envs", [1, 4])
@pytest.mark.parametrize("lam", [0, 0.65, 1])
def test_one_rollout_moves_a_table_towards_its_lambda_returns(rng, n_envs, lam):
    """Clipped to far below Adam's ε, a step is in proportion to the gradient."""
    plain = {"hidden": (), "normalize": False, "averaging": 1, "epochs": 1, "batch_size": 999}
    step = {"learning_rate": 1e3, "max_grad_norm": 1e-12}
    shape = {"n_envs": n_envs, "n_steps": 15, "lam": lam, "gamma": 0.9, "epsilon": 0.5}
    agent = fv.PQN(fv.OneHot(N_STATES), N_ACTIONS, **plain, **step, **shape, seed=0)
    task, q, before = random_task(rng), agent.q_values(np.arange(N_STATES)), agent.weights
    envs = [Recorded(copy.deepcopy(task)) for _ in range(n_envs)]
    by_hand = gymnasium.vector.AutoresetMode.DISABLED
    vector = gymnasium.vector.SyncVectorEnv([lambda e=e: e for e in envs], autoreset_mode=by_hand)
    agent.learn(vector if n_envs > 1 else envs[0], 15 * n_envs)

    errors = np.zeros_like(q)
    for env in envs:
        later = None
        for state, action, reward, after, terminated, truncated in reversed(env.steps):
            best = np.delete(q[after], after % N_ACTIONS).max()
            later = best if later is None or truncated else lam * later + (1 - lam) * best
            later = reward + 0.9 * (not terminated) * later
            errors[state, action] += later - q[state, action]
    direction = np.concatenate([errors.ravel(), errors.sum(axis=0)])
    moved = (agent.weights - before)[-direction.size :]
    assert agent.updates == 1
    assert_allclose(moved, 0.1 * direction / np.linalg.norm(direction), atol=1e-4)


def test_it_makes_copies_of_an_id_or_a_function_and_uses_an_object_as_it_is():
    made = []

    def make():
        made.append(gymnasium.make("CartPole-v1"))
        return made[-1]

    agent = fv.PQN.for_env(make, n_envs=5, n_steps=4, epochs=3, seed=0)
    agent.learn(make, 20)
    assert [env.get_wrapper_attr("_elapsed_steps") for env in made[-5:]] == [4] * 5
    count = len(made)
    agent.learn(make, 10)
    agent.learn(own := gymnasium.make("CartPole-v1"), 7)
    assert (len(made), own.get_wrapper_attr("_elapsed_steps")) == (count, 7)
    agent.learn("CartPole-v1", 3)
    assert (agent.steps, agent.updates) == (40, 6)


def test_a_function_must_make_a_new_environment_each_time():
    agent, env = fv.PQN(4, 2), gymnasium.make("CartPole-v1")
    with pytest.raises(ValueError, match="same environment twice"):
        agent.learn(lambda: env, 10)
    with pytest.raises(TypeError, match="returned a str"):
        agent.learn(lambda: "CartPole-v1", 10)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "ChainWalk4-v0"])
@pytest.mark.parametrize("pause", [0, 1_003, 1_024])
def test_a_file_resumes_all_its_environments_bit_for_bit(tmp_path, env, pause):
    agent = fv.PQN.for_env(env, hidden=[8], seed=0)
    agent.learn(env, pause)
    agent.save(tmp_path / "agent.vfa")
    resumed = copy.deepcopy(fv.load(tmp_path / "agent.vfa"))
    assert_array_equal(resumed.learn(env, 4_000).returns, agent.learn(env, 4_000).returns)
    assert_array_equal(resumed.weights, agent.weights)


def test_fit_learns_from_a_log_that_is_shorter_than_a_rollout():
    obs, actions = np.zeros((40, 1)), np.arange(40) % 2
    data = fv.Transitions(obs=obs, action=actions, reward=actions, next_obs=obs)
    agent = fv.PQN(1, 2, gamma=0, epochs=100, seed=0).fit(data)
    assert_allclose(agent.q_values([0]), [0, 1], atol=0.1)


@pytest.mark.once
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_pytorch_module_learns_as_the_native_network_does(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    settings = {"hidden": [16], "n_envs": 4, "normalize": False, "epsilon": 1, "seed": 0}
    native = fv.PQN.for_env("CartPole-v1", **settings)
    module = native.to_torch()
    theirs = fv.PQN.for_env("CartPole-v1", network=module, device=device, **settings)
    obs = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32) / 10
    before = native.q_values(obs)
    for agent in native, theirs:
        agent.learn("CartPole-v1", 400)
    assert np.abs(native.q_values(obs) - before).max() > 0.1
    values = module(torch.from_numpy(obs).to(device)).numpy(force=True)
    assert_allclose(values, native.q_values(obs), atol=5e-3)


@pytest.mark.long
@pytest.mark.once
@pytest.mark.parametrize(
    ("env", "least"), [("CartPole-v1", 475), ("Acrobot-v1", -100), ("Pendulum-v1", -180)]
)
def test_the_defaults_solve_classic_control(env, least):
    def score(seed):
        agent = fv.PQN.for_env(env, seed=seed)
        agent.learn(env, 150_000)
        return fv.evaluate(agent, env, episodes=30, seed=0).mean

    assert_most_seeds_reach(least, score, seeds=3)


@pytest.mark.long
@pytest.mark.once
@pytest.mark.parametrize("kind", [fv.PQN, fv.StreamQ])
@pytest.mark.parametrize("limit", [None, 20])
def test_the_differential_form_finds_the_best_rate(kind, limit):
    chain = fv.envs.make("ChainWalk4-v0", max_episode_steps=limit)
    agent = kind.for_env(chain, average_reward=True, seed=0)
    agent.learn(chain, 100_000)
    # The best policy is in a paying state nine steps in ten.
    assert abs(agent.reward_rate - 0.9) < 0.04


def test_the_differential_form_takes_a_termination_as_a_restart():
    """Each episode pays 1, 1 and 4, which is 2 a step."""
    chances = np.eye(4)[[1, 2, 3, 3], None]
    task = fv.FiniteMDP(chances, [[1], [1], [4], [0]], terminal=[3], start=0)
    agent = fv.PQN.for_env(task, average_reward=True, seed=0)
    agent.learn(task, 30_000)
    assert abs(agent.reward_rate - 2) < 0.05
