"""Least squares with `average_reward=True`."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from reference import optimal_gain
from streams import KINDS, N_ACTIONS, as_transitions, random_mdp, random_rows
from untuned import access_control, river_swim

SPARSE = ["tiles", "hashed", "one-hot", "sparse", "signed", "mixed", "sparse+bias"]
SOLVERS = ["direct", "iterative"]
each_improver = pytest.mark.parametrize("kind", [fv.LSPI, fv.FittedQ])


def lstd(features, **settings):
    return fv.LSTD(features, average_reward=True, **settings)


def reference(x, next_x, data, lam):
    """Solve for (w, r̄) with a constant feature beside the others, one transition at a time."""
    rho = np.ones(len(x)) if data.rho is None else data.rho
    next_x = np.where(data.terminated[:, None], x[data.starts].mean(axis=0), next_x)
    size = x.shape[1] + 1
    a, b, trace = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for t, starts in enumerate(data.starts):
        trace = rho[t] * (lam * trace * (not starts) + np.append(x[t], 1))
        a += np.outer(trace, np.append(x[t] - next_x[t], 1))
        b += trace * data.reward[t]
    if np.allclose(x @ np.linalg.lstsq(x, np.ones(len(x)))[0], 1):
        a, b = np.vstack([a, np.append(rho @ x, 0)]), np.append(b, 0)
    solution = np.linalg.lstsq(a, b, rcond=1e-11)[0]
    return solution[:-1], solution[-1]


def exact(chain, rewards):
    """The rate and differential values of a Markov chain, up to a constant."""
    size = len(chain)
    shares = np.linalg.solve((np.eye(size) - chain + 1).T, np.ones(size))
    rate = shares @ rewards
    return rate, np.linalg.solve(np.eye(size) - chain + shares, rewards - rate)


def assert_equal_but_for_a_constant(values, expected, atol):
    assert_allclose(values - values.mean(), expected - expected.mean(), atol=atol)


def every_transition(transitions, rewards, rng):
    """Each transition once, weighted by its probability and by any weight for its (s, a)."""
    obs, action, next_obs = np.indices(transitions.shape).reshape(3, -1)
    weights = transitions * rng.uniform(0.2, 2, rewards.shape)[..., None]
    return fv.Transitions(
        obs=obs, action=action, reward=rewards[obs, action], next_obs=next_obs, rho=weights.ravel()
    )


@pytest.mark.parametrize("lam", [0, 0.6, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_every_solver_matches_the_dense_equations(rng, kind, lam):
    features, draw = KINDS[kind]
    rows = random_rows(draw, rng, 600, 0.05)
    data = as_transitions(rows, rho=rng.uniform(0.5, 1.5, 600))
    x, next_x = (
        np.array([features(getattr(row, name)) for row in rows]) for name in ("obs", "next_obs")
    )
    weights, rate = reference(x, next_x, data, lam)
    for solver in SOLVERS if kind in SPARSE else ["direct"]:
        learner = lstd(features, lam=lam, ridge=1e-9, solver=solver).fit(data)
        assert_allclose(x @ learner.weights, x @ weights, atol=1e-4)
        assert learner.reward_rate == pytest.approx(rate, abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("ridge", [None, 0])
def test_a_chain_is_solved_exactly_however_its_states_are_weighted(rng, solver, ridge):
    transitions, rewards = random_mdp(rng, 6, 1)
    rate, values = exact(transitions[:, 0], rewards[:, 0])
    data = every_transition(transitions, rewards, rng)
    learner = lstd(fv.OneHot(6), solver=solver, ridge=ridge).fit(data)
    assert learner.reward_rate == pytest.approx(rate, abs=1e-5)
    assert_equal_but_for_a_constant(learner.weights, values, 1e-5)
    assert data.rho @ learner.predict(data.obs) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("lam", [0, 0.5])
def test_an_off_policy_rate_is_that_of_the_target_policys_own_states(lam):
    # Action a leads to state a, and state 1 pays 1. The target policy is there 80% of the time.
    mdp = fv.FiniteMDP([np.eye(2)] * 2, rewards=[[0, 0], [1, 1]])
    data = fv.collect(mdp, steps=50_000, seed=0)
    learner = lstd(fv.OneHot(2), lam=lam).fit(data._with(rho=np.where(data.action, 1.6, 0.4)))
    assert learner.reward_rate == pytest.approx(0.8, abs=0.02)
    assert_allclose(learner.weights, [-0.5, 0.5], atol=0.05)


@pytest.mark.parametrize("kind", [fv.LSTD, fv.LSMC])
def test_short_episodes_give_the_long_run_rate_and_not_their_own_mean(kind):
    chain = np.array([[0.7, 0.3], [0.1, 0.9]])
    mdp = fv.FiniteMDP(chain[:, None], rewards=[[0], [1]], max_episode_steps=5)
    data = fv.collect(mdp, steps=100_000, seed=0)
    assert data.reward.mean() < 0.45
    rate = kind(fv.OneHot(2), average_reward=True).fit(data).reward_rate
    assert rate == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_task_that_terminates_restarts(solver):
    # Episodes pass through states 0, 1 and 2, and the last step pays 6.
    obs = np.tile([0, 1, 2], 4)
    data = fv.Transitions(obs=obs, reward=6.0 * (obs == 2), next_obs=(obs + 1) % 3)
    data = data._with(terminated=obs == 2)
    learner = lstd(fv.OneHot(3), solver=solver).fit(data)
    assert learner.reward_rate == pytest.approx(2)
    assert_allclose(learner.weights, [-2, 0, 2], atol=1e-6)
    with pytest.raises(ValueError, match="average_reward needs rows in time order"):
        learner.fit(data[::-1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", SPARSE)
def test_a_constant_added_to_the_rewards_changes_only_the_rate(rng, kind, solver):
    features, draw = KINDS[kind]
    data = as_transitions(random_rows(draw, rng, 300))
    both = data._with(reward=np.column_stack([data.reward, 1000 + data.reward]))
    one = lstd(features, lam=0.5, solver=solver).fit(data)
    two = lstd(features, lam=0.5, solver=solver, n_outputs=2).fit(both)
    assert_allclose(two.reward_rate, [one.reward_rate, one.reward_rate + 1000], atol=1e-5)
    assert_allclose(two.predict(data.obs).T, [one.predict(data.obs)] * 2, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tiles_average_zero_under_their_default_ridge(solver):
    data = fv.collect("MountainCar-v0", steps=4000, seed=0)
    data = data._with(reward=100 * np.abs(data.obs[:, 1]))
    tiles = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=6, tilings=4)
    values = lstd(tiles, solver=solver).fit(data).predict(data.obs)
    assert abs(values.mean()) < 0.02 * values.std()


def test_a_feature_that_is_nearly_constant_is_not_centred_away(rng):
    # If x′ − 300 is half of x − 300 and the reward is x, the value is 2x plus any constant.
    x = 300 + rng.normal(size=(50, 1))
    data = fv.Transitions(obs=x, reward=x[:, 0], next_obs=150 + x / 2)
    learner = lstd(fv.DenseInput(1)).fit(data)
    assert_allclose([*learner.weights, learner.reward_rate], [2, 300], rtol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("lam", [0, 0.7])
def test_chunks_merges_and_files_give_the_same_answer(rng, tmp_path, solver, lam):
    features, draw = KINDS["tiles"]
    rows = random_rows(draw, rng, 300, 0.05)
    rows[199].truncated = True
    data = as_transitions(rows)
    whole, first, second = (lstd(features, lam=lam, solver=solver) for _ in range(3))
    whole.fit(data)
    first.partial_fit(data[:77]).save(tmp_path / "first.vfa", data=True)
    first = fv.load(tmp_path / "first.vfa").partial_fit(data[77:200])
    first.merge(second.fit(data[200:]))
    assert_allclose(first.predict(data.obs), whole.predict(data.obs), atol=1e-4)
    assert first.reward_rate == pytest.approx(whole.reward_rate, abs=1e-6)

    whole.save(tmp_path / "whole.vfa")
    for other in (fv.load(tmp_path / "whole.vfa"), copy.deepcopy(whole)):
        assert (other.average_reward, other.gamma) == (True, 1)
        assert other.reward_rate == whole.reward_rate
    assert_array_equal(first.fit(data).weights, whole.weights)
    with pytest.raises(ValueError, match="average_reward"):
        whole.merge(fv.LSTD(features, gamma=1, lam=lam, solver=solver))


@pytest.mark.parametrize("solver", SOLVERS)
def test_lstdq_gives_a_policys_exact_rate_and_values(rng, solver):
    transitions, rewards = random_mdp(rng)
    policy = rng.dirichlet(np.ones(N_ACTIONS), size=5)
    rate, values = exact((transitions[..., None] * policy).reshape(15, 15), rewards.ravel())
    learner = fv.LSTDQ(
        fv.OneHot(5), N_ACTIONS, policy=lambda obs: policy[obs], average_reward=True, solver=solver
    )
    data = every_transition(transitions, rewards, rng)
    assert learner.fit(data).reward_rate == pytest.approx(rate, abs=1e-5)
    assert_equal_but_for_a_constant(learner.weights.ravel(), values, 1e-4)

    with pytest.raises(ValueError, match="takes no termination"):
        learner.update(0, 0, 1.0, 1, terminated=True)
    with pytest.raises(ValueError, match="takes no termination"):
        learner.fit(data[:1]._with(terminated=[True]))
    assert learner.reward_rate == pytest.approx(rate, abs=1e-5)


@pytest.mark.parametrize("how", ["fit", "one environment", "several"])
def test_lstdq_finds_the_rate_of_its_own_episodes(how):
    # Every episode takes three steps, and action 1 pays 6 on the last.
    moves = np.eye(4)[[1, 2, 3, 3]][:, None].repeat(2, axis=1)
    mdp = fv.FiniteMDP(moves, rewards=[[0, 0], [0, 0], [0, 6], [0, 0]], terminal=[3])
    learner = fv.LSTDQ(fv.OneHot(4), 2, average_reward=True, epsilon=1, seed=0)
    if how == "fit":
        learner.fit(fv.collect(mdp, steps=18_000, seed=0))
    else:
        learner.learn(fv.envs.make_vec(mdp, 4) if how == "several" else mdp, 18_000)
    assert learner.reward_rate == pytest.approx(1, abs=0.08)


def test_a_state_that_the_log_never_leaves_gives_a_warning(rng):
    obs = np.append(rng.integers(2, size=2000), [2, 2])
    data = fv.Transitions(obs=obs[:-1], reward=1.0 * obs[:-1], next_obs=obs[1:])
    with pytest.warns(UserWarning, match="never or hardly ever leaves") as caught:
        assert lstd(fv.OneHot(3)).fit(data).reward_rate == pytest.approx(2, abs=1e-3)
    assert caught[0].filename == __file__
    assert lstd(fv.OneHot(3), ridge=0.1).fit(data).reward_rate == pytest.approx(0.5, abs=0.08)
    # A last state that is only reached is worth the average.
    assert lstd(fv.OneHot(3)).fit(data[:-1]).reward_rate == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("solver", SOLVERS)
def test_with_nothing_to_learn_from_the_rate_is_zero(solver):
    learner = lstd(fv.OneHot(2), solver=solver)
    assert learner.reward_rate == 0
    learner.update(0, 5.0, 1, rho=0)
    assert (learner.reward_rate, *learner.weights) == (0, 0, 0)


def test_a_discounted_learner_has_no_rate():
    assert fv.LSTD(fv.OneHot(2)).reward_rate is None
    assert fv.LSTDQ(fv.OneHot(2), 2).reward_rate is None
    with pytest.raises(ValueError, match="has no discount"):
        lstd(fv.OneHot(2), gamma=0.9)


@pytest.mark.parametrize("terminates", [False, True])
def test_a_large_table_that_mixes_slowly_is_solved(rng, terminates):
    size = 6000
    obs, rewards = np.tile(np.arange(size), 2), rng.normal(size=size)
    data = fv.Transitions(obs=obs, reward=rewards[obs], next_obs=(obs + 1) % size)
    data = data._with(terminated=(obs == size - 1) & terminates)
    learner = lstd(fv.OneHot(size)).fit(data)
    # Around a cycle, each value is the one before it less that state's excess reward.
    values = -np.cumsum(np.append(0, rewards[:-1] - rewards.mean()))
    assert learner.reward_rate == pytest.approx(rewards.mean(), abs=1e-6)
    assert_allclose(learner.weights, values - values.mean(), atol=1e-3)


def recursive(features, **settings):
    return fv.RecursiveLSTD(features, average_reward=True, **settings)


@pytest.mark.parametrize("endings", [0, 0.05])
@pytest.mark.parametrize(("lam", "ridge"), [(0, None), (0.6, None), (0.6, 0.1)])
@pytest.mark.parametrize("kind", KINDS)
def test_recursive_lstd_has_the_solution_of_lstd_all_along(rng, kind, lam, ridge, endings):
    features, draw = KINDS[kind]
    data = as_transitions(random_rows(draw, rng, 500, endings), rho=rng.uniform(0.5, 1.5, 500))
    learner, batch = (make(features, lam=lam, ridge=ridge) for make in (recursive, lstd))
    for part in data[:200], data[200:301], data[301:]:
        found, expected = (one.partial_fit(part).predict(data.obs) for one in (learner, batch))
        assert_allclose(found, expected, atol=1e-3)
        assert learner.reward_rate == pytest.approx(batch.reward_rate, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_recursive_lstd_copes_with_a_first_state_that_never_returns(seed):
    rng = np.random.default_rng(seed)
    obs = np.append(0, rng.integers(1, 30, size=200))
    reward = rng.normal(size=200)
    learner, shifted, batch = (
        recursive(fv.OneHot(30)),
        recursive(fv.OneHot(30)),
        lstd(fv.OneHot(30)),
    )
    for t in range(200):
        error = reward[t] - batch.reward_rate + batch.predict(obs[t + 1]) - batch.predict(obs[t])
        assert learner.update(obs[t], reward[t], obs[t + 1]) == pytest.approx(error, abs=1e-3)
        batch.update(obs[t], reward[t], obs[t + 1])
        shifted.update(obs[t], reward[t] + 1000, obs[t + 1])
    assert shifted.reward_rate == pytest.approx(learner.reward_rate + 1000, abs=1e-4)
    assert_allclose(shifted.weights, learner.weights, atol=1e-4)


@pytest.mark.parametrize("kind", ["tiles", "fourier"])
def test_recursive_lstd_goes_on_from_a_file(rng, tmp_path, kind):
    features, draw = KINDS[kind]
    data = as_transitions(random_rows(draw, rng, 300, 0.05))
    whole, first = (recursive(features, lam=0.5).partial_fit(part) for part in (data, data[:77]))
    assert_array_equal(copy.deepcopy(first).partial_fit(data[77:]).weights, whole.weights)
    first.save(tmp_path / "first.vfa")
    loaded = fv.load(tmp_path / "first.vfa")
    assert loaded.reward_rate == first.reward_rate
    loaded.partial_fit(data[77:])
    assert_allclose(loaded.predict(data.obs), whole.predict(data.obs), atol=1e-4)


def improver(kind, n_states, n_actions, **settings):
    return kind(fv.OneHot(n_states), n_actions, average_reward=True, **settings)


def counted(data, n_states, n_actions):
    """The MDP that a log shows, in which a termination leads to one of its first states."""
    counts, paid = np.zeros((n_states, n_actions, n_states)), np.zeros((n_states, n_actions))
    starts = np.eye(n_states)[data.obs[data.starts]].mean(axis=0)
    reached = np.where(data.terminated[:, None], starts, np.eye(n_states)[data.next_obs])
    np.add.at(counts, (data.obs, data.action), reached)
    np.add.at(paid, (data.obs, data.action), data.reward)
    visits = counts.sum(axis=2)
    return counts / visits[..., None], paid / visits


@each_improver
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("task", ["access control", "river", 0, 1, 2])
def test_the_best_rate_and_its_values_are_found(kind, solver, task):
    named = {"access control": access_control, "river": river_swim}
    chances, rewards = named[task]() if task in named else random_mdp(np.random.default_rng(task))
    # Each transition appears in proportion to its probability, to the nearest 1 in 200.
    counts = np.round(200 * chances).astype(int)
    obs, action, next_obs = np.indices(counts.shape).reshape(3, -1).repeat(counts.ravel(), axis=1)
    data = fv.Transitions(obs=obs, action=action, reward=rewards[obs, action], next_obs=next_obs)
    gain, values = optimal_gain(counts / counts.sum(axis=2, keepdims=True), rewards)
    agent = improver(kind, *rewards.shape, solver=solver).fit(data)
    assert agent.converged
    assert agent.reward_rate == pytest.approx(gain, abs=1e-4)
    assert_equal_but_for_a_constant(agent.weights, values, 5e-3)


@each_improver
@pytest.mark.parametrize("seed", range(3))
def test_the_best_rate_of_a_task_that_restarts_ignores_a_constant(kind, seed):
    chances, rewards = random_mdp(np.random.default_rng(seed), 6)
    env = fv.FiniteMDP(chances, rewards, start=[0.7, 0.3, 0, 0, 0, 0], terminal=[5])
    data = fv.collect(env, steps=2_000, seed=seed)
    data = data._with(next_obs=data.next_obs % 5)
    gain, values = optimal_gain(*counted(data, 5, N_ACTIONS))
    for shift in 0, -1000:
        agent = improver(kind, 5, N_ACTIONS).fit(data._with(reward=data.reward + shift))
        assert agent.reward_rate == pytest.approx(gain + shift, abs=1e-4)
        assert_allclose(agent.weights, values - values[data.obs, data.action].mean(), atol=1e-3)


@each_improver
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("features", [fv.TileCoder(0, 19, tiles=4), fv.Fourier(0, 19, order=4)])
def test_with_approximation_a_constant_changes_only_the_best_rate(kind, features, seed):
    chances, _ = random_mdp(np.random.default_rng(seed), 20, 2)
    rewards = np.cos(np.arange(20) / 6)[:, None] * [1, -1]
    data = fv.collect(fv.FiniteMDP(chances, rewards), steps=2_000, seed=seed)
    plain, shifted = (
        kind(features, 2, average_reward=True).fit(data._with(reward=data.reward + shift))
        for shift in (0, 100)
    )
    assert plain.reward_rate == pytest.approx(optimal_gain(chances, rewards)[0], abs=0.08)
    assert shifted.reward_rate == pytest.approx(plain.reward_rate + 100, abs=1e-4)
    assert_allclose(shifted.q_values(data.obs), plain.q_values(data.obs), atol=1e-3)


@each_improver
@pytest.mark.parametrize("n_envs", [1, 4])
def test_the_best_rate_of_a_periodic_task_is_found_while_acting(kind, n_envs):
    # An episode has three steps. Action 1 pays 3 on the first, and action 0 pays 6 on the last.
    moves = np.eye(4)[[1, 2, 3, 3]][:, None].repeat(2, axis=1)
    mdp = fv.FiniteMDP(moves, rewards=[[0, 3], [0, 0], [6, 0], [0, 0]], terminal=[3])
    agent = improver(kind, 4, 2, epsilon=1, seed=0)
    agent.learn(fv.envs.make_vec(mdp, n_envs), 1_200)
    assert agent.converged
    assert agent.reward_rate == pytest.approx(3, abs=1e-4)


@each_improver
def test_a_saved_policy_keeps_its_rate_with_or_without_its_log(rng, tmp_path, kind):
    data = fv.collect(fv.FiniteMDP(*random_mdp(rng), terminal=[4]), steps=600, seed=0)
    whole, first = (improver(kind, 5, N_ACTIONS).partial_fit(part) for part in (data, data[:301]))
    first.save(tmp_path / "first.vfa", data=True)
    assert fv.load(tmp_path / "first.vfa").partial_fit(data[301:]).reward_rate == whole.reward_rate
    whole.save(tmp_path / "whole.vfa")
    assert fv.load(tmp_path / "whole.vfa").reward_rate == whole.reward_rate
    assert first.fit(data).reward_rate == whole.reward_rate


@each_improver
def test_rewards_that_are_all_alike_converge_to_no_preference(rng, kind):
    agent = improver(kind, 5, N_ACTIONS)
    assert agent.reward_rate == 0
    data = fv.collect(fv.FiniteMDP(*random_mdp(rng)), steps=500, seed=0)
    assert agent.fit(data._with(reward=np.full(500, 0.1))).converged
    assert agent.reward_rate == pytest.approx(0.1)
    assert_allclose(agent.weights, 0, atol=1e-9)
