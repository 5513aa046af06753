import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
import reference
from streams import N_ACTIONS, random_mdp

each_method = pytest.mark.parametrize("method", [fv.LSPI, fv.FittedQ])


@each_method
def test_nothing_is_bootstrapped_through_termination(method):
    data = fv.Transitions(
        obs=[0, 0], action=[0, 1], reward=[1, 0], next_obs=[0, 0], terminated=[1, 1]
    )
    model = method(fv.Bias(), 2, gamma=0.9).fit(data)
    assert model.converged
    assert_allclose(model.q_values(0), [1, 0], atol=1e-6)


@each_method
@pytest.mark.parametrize("kind", ["table", "iterative", "dense", "action"])
def test_a_table_reaches_the_optimal_values_of_the_logged_model(rng, method, kind):
    transitions, rewards = random_mdp(rng)
    data = fv.collect(fv.FiniteMDP(transitions, rewards), steps=3000, seed=0)
    counts = np.zeros_like(transitions)
    np.add.at(counts, (data.obs, data.action, data.next_obs), 1)
    expected = reference.optimal_values(counts / counts.sum(axis=2, keepdims=True), rewards, 0.9)
    features, states = {
        "dense": (fv.DenseInput(5), np.eye(5)),
        "action": (fv.ActionInput(15), np.eye(15).reshape(5, N_ACTIONS, 15)),
    }.get(kind, (fv.OneHot(5), np.arange(5)))
    seen = fv.Transitions(
        obs=states[data.obs], action=data.action, reward=data.reward, next_obs=states[data.next_obs]
    )
    model = method(
        features, N_ACTIONS, gamma=0.9, solver="iterative" if kind == "iterative" else "auto"
    ).fit(seen)
    assert model.stop_reason == "converged"
    assert_allclose(model.q_values(states), expected, atol=5e-3)


@each_method
def test_a_mask_applies_to_the_target(method):
    data = fv.Transitions(
        obs=[0, 1, 1],
        action=[0, 0, 1],
        reward=[0, 5, 1],
        next_obs=[1, 0, 0],
        terminated=[0, 1, 1],
        next_mask=[[0, 1]] * 3,
    )
    assert method(fv.OneHot(2), 2, gamma=0.9).fit(data).q_values(0)[0] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("env_id", "n", "degree", "policy"),
    [("ChainWalk4-v0", 4, 2, [1, 1, 0, 0]), ("ChainWalk20-v0", 20, 4, [0] * 10 + [1] * 10)],
)
def test_the_chain_walks(env_id, n, degree, policy):
    found = [
        fv.LSPI(fv.Polynomial(0, n - 1, degree=degree), 2, gamma=0.9)
        .fit(fv.collect(env_id, steps=5000, seed=seed))
        .act(np.arange(n))
        for seed in range(9)
    ]
    assert np.median(found, axis=0).tolist() == policy


def test_the_inverted_pendulum_balances_as_long_as_published():
    features = fv.Concat(
        fv.Bias(), fv.RBF.grid([-np.pi / 4, -1], [np.pi / 4, 1], per_dim=3, width=1)
    )
    lengths = []
    for seed in range(20):
        data = fv.collect("NoisyPendulum-v0", steps=15_000, seed=seed)
        model = fv.LSPI(features, 3, gamma=0.95).fit(
            data[: np.flatnonzero(data.terminated)[999] + 1]
        )
        lengths.append(fv.evaluate(model, "NoisyPendulum-v0", episodes=5, seed=seed).lengths.mean())
    assert np.mean(lengths) >= 2700


def test_the_pendulum_follows_its_equation():
    from scipy.integrate import solve_ivp

    def rates(_, state, force):
        angle, speed = state
        top = (
            9.8 * np.sin(angle)
            - 0.1 * speed**2 * np.sin(2 * angle) / 2
            - 0.1 * force * np.cos(angle)
        )
        return speed, top / (2 / 3 - 0.1 * np.cos(angle) ** 2)

    env, draws = fv.envs.NoisyPendulum(), np.random.default_rng(3)
    state, _ = env.reset(seed=3)
    assert_allclose(state, draws.uniform(-0.2, 0.2, 2))
    for action in (0, 2, 2, 1):
        exact = solve_ivp(
            rates, (0, 0.1), state, args=(50 * (action - 1) + draws.uniform(-10, 10),), rtol=1e-9
        ).y[:, -1]
        state = env.step(action)[0]
        assert_allclose(state, exact, atol=1e-3)


@each_method
@pytest.mark.parametrize(
    "features",
    [
        fv.TileCoder(0, 1, tiles=10, tilings=8),
        fv.Concat(fv.TileCoder(0, 1, tiles=10, tilings=4), fv.Bias()),
        fv.Polynomial(0, 1, degree=1),
        fv.Fourier(0, 1, order=5),
        fv.RBF.grid(0, 1, per_dim=8),
    ],
    ids=repr,
)
def test_an_unseen_action_is_neither_chosen_nor_bootstrapped_from(rng, method, features):
    # Action 1 is the cheaper, but was tried only on the left; action 2 never was.
    obs = rng.random(4000)
    action = (obs < 0.5) * rng.integers(2, size=4000)
    data = fv.Transitions(obs=obs, action=action, reward=action - 2.0, next_obs=np.full(4000, 0.9))
    model = method(features, 3, gamma=0.5).fit(data)
    assert model.act([0.1, 0.3, 0.7, 0.9]).tolist() == [1, 1, 0, 0]
    assert model.q_values(0.9)[0] == pytest.approx(-4, abs=0.15)
    assert model.supported([0.1, 0.9]).tolist() == [[True, True, False], [True, False, False]]
    assert_allclose(model.unsupported, [0, 0.47, 1], atol=0.06)
    assert not model.supported(99).any() or isinstance(features, fv.Concat)
    assert model.act(0.9, mask=[0, 0, 1]) == 2


def test_lspi_says_why_it_stopped():
    data = fv.collect("ChainWalk20-v0", steps=2000, seed=0)
    capped = fv.LSPI(fv.OneHot(20), 2, max_iterations=1).fit(data)
    assert (capped.converged, capped.stop_reason, capped.iterations) == (False, "max_iterations", 1)
    # Action 0 looks best until it is bootstrapped from, and then action 1 does.
    x = np.array([[[1.0], [3.0]]] * 2)
    swinging = fv.Transitions(obs=x, action=[0, 0], reward=[1, 1], next_obs=x)
    both = fv.Transitions(
        obs=np.r_[x.repeat(20, axis=0), x[:1]],
        action=[0] * 40 + [1],
        reward=[1] * 40 + [0],
        next_obs=x.repeat(21, axis=0)[:41],
    )
    assert fv.LSPI(fv.ActionInput(1), 2, gamma=0.9).fit(swinging).converged
    assert fv.LSPI(fv.ActionInput(1), 2, gamma=0.9).fit(both).stop_reason == "cycle"


@each_method
@pytest.mark.once
@pytest.mark.long
def test_a_log_of_a_poor_policy_gives_a_better_one_with_no_tuning(method):
    teacher = fv.Sarsa.for_env("MountainCar-v0", seed=0)
    teacher.learn("MountainCar-v0", 300_000)
    teacher.epsilon = 0.3
    data = fv.collect("MountainCar-v0", steps=60_000, policy=teacher, seed=0)
    model = method(fv.features_for(data, n_actions=3), 3).fit(data)
    assert fv.evaluate(model, "MountainCar-v0", seed=0).mean > -len(data) / data.starts.sum() + 15


@each_method
def test_learning_in_an_environment_improves_as_the_rows_grow(method):
    whole, pieces = (
        method.for_env("NoisyPendulum-v0", gamma=0.95, epsilon=0.5, seed=0) for _ in range(2)
    )
    whole.learn("NoisyPendulum-v0", 12_000)
    for _ in range(4):
        pieces.learn("NoisyPendulum-v0", 3000)
        pieces.q_values([0, 0])
    assert (whole.weights == pieces.weights).all()
    assert fv.evaluate(whole, "NoisyPendulum-v0", episodes=5, seed=0).lengths.mean() > 1000


def test_features_for_a_log_leave_room_for_each_of_its_actions(rng):
    obs = rng.random((20_000, 3))
    data = fv.Transitions(
        obs=obs, action=rng.integers(6, size=20_000), reward=obs[:, 0], next_obs=obs
    )
    assert fv.LSPI(fv.features_for(data), 6).weights.size <= len(data) / 8
    assert fv.features_for(data, n_actions=1).n_features > len(data) / 8 / 6


@pytest.mark.parametrize("gamma", [0.99, 0.999, 0.9999])
def test_fitted_q_looks_as_far_ahead_as_gamma_asks(gamma):
    data = fv.Transitions(obs=[0], action=[0], reward=[1], next_obs=[0])
    model = fv.FittedQ(fv.OneHot(1), 1, gamma=gamma).fit(data)
    assert model.converged
    assert model.q_values(0)[0] == pytest.approx(1 / (1 - gamma), rel=1.1e-3)


def test_fitted_q_says_when_its_values_never_settle():
    # With no discount, staying for ever is worth more at each iteration.
    data = fv.Transitions(
        obs=[0, 0], action=[0, 1], reward=[1, 0], next_obs=[0, 0], terminated=[0, 1]
    )
    with pytest.warns(UserWarning, match="still moving"):
        assert not fv.FittedQ(fv.OneHot(1), 2, gamma=1).fit(data).converged


@each_method
def test_it_explores_while_it_learns_and_acts_greedily_after(method):
    cliff = fv.FiniteMDP.from_env("CliffWalking-v1")
    for seed in range(3):
        agent = method.for_env(cliff, seed=seed)
        agent.learn(cliff, 20_000)
        assert fv.evaluate(agent, cliff, episodes=1, max_steps=100).mean == -13
        assert set(agent.act([36] * 200)) == {0}


@each_method
def test_it_explores_in_your_own_loop_too(method):
    data = fv.Transitions(obs=[0], action=[0], reward=[0], next_obs=[0], terminated=[1])
    for epsilon, tried in [(None, {0, 1}), (0, {0})]:
        agent = method(fv.OneHot(1), 2, epsilon=epsilon, seed=0).fit(data)
        assert {agent.begin(0) for _ in range(50)} == tried
        assert {agent.step(0, agent.steps, False, False) for _ in range(50)} == tried
        assert len(set(agent.act([0] * 50))) == 1
