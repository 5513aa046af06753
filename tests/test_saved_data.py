"""What `save(data=)` leaves out of a file, and what the loaded learner can still do."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from streams import KINDS, N_ACTIONS, as_transitions, random_rows
from test_contract import LEARNERS, NETWORKS, build, through_file, values

pytestmark = pytest.mark.once

SOLVE_FROM_ROWS = fv.LSPI, fv.FittedQ
REPLAY = fv.DQN, fv.PGQ
CUT_TRACES = fv.QLearning, fv.GreedyGQ, fv.ExpectedSarsa
WAIT_FOR_RETURNS = (fv.MonteCarlo, fv.NStepTD, fv.LambdaReturn)
WAIT_FOR_RETURNS += (fv.MonteCarloControl, fv.NStepSarsa, fv.LambdaReturnSarsa, fv.LSTDQ, fv.PQN)


def log(rng, count=150, width=3):
    """One open episode, whose observations are distinctive enough to search a file for."""
    return as_transitions(random_rows(lambda rng: rng.random(width) / 2, rng, count, end_chance=0))


def on_raw_numbers(kind, width=3, **settings):
    return build(kind, width if kind in NETWORKS else fv.DenseInput(width), **settings)


def rows_in(path, obs):
    """How many of the observations are in the file, as bytes or in the manifest's text."""
    held = path.read_bytes()

    def forms(row):
        single = row.astype("f4")
        return (
            row.tobytes(),
            single.tobytes(),
            *(str(x.tolist())[1:-1].encode() for x in (row, single)),
        )

    return sum(any(form in held for form in forms(row)) for row in obs)


def feed(learner, call, data):
    brief = {"updates": 50} if (type(learner), call) == (fv.DQN, "fit") else {}
    return getattr(learner, call)(data, **brief)


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_file_holds_no_row_of_the_log_and_answers_the_same(rng, tmp_path, kind, call):
    data = log(rng)
    learner = feed(on_raw_numbers(kind), call, data)
    loaded = through_file(learner, tmp_path)
    # The trace of an open episode is kept, and just after Watkins's cut it has a single term.
    trace_is_one_row = call == "partial_fit" and kind in CUT_TRACES
    assert rows_in(tmp_path / "thing.vfa", [*data.obs, data.next_obs[-1]]) <= trace_is_one_row
    assert_array_equal(values(loaded, data.obs), values(learner, data.obs))
    if isinstance(learner, fv.Agent):
        assert_array_equal(loaded.act(data.obs), learner.act(data.obs))


@pytest.mark.parametrize("kind", [*SOLVE_FROM_ROWS, *REPLAY, fv.MonteCarlo, fv.RecursiveLSTD])
def test_the_search_finds_the_rows_that_data_true_keeps(rng, tmp_path, kind):
    data = log(rng, 40)
    through_file(on_raw_numbers(kind).partial_fit(data), tmp_path, data=True)
    assert rows_in(tmp_path / "thing.vfa", data.obs) >= 30


def test_regression_and_a_policy_inside_lstdq_hold_no_rows(rng, tmp_path):
    data = log(rng)
    policy = on_raw_numbers(fv.LSPI).fit(data)
    evaluator = on_raw_numbers(fv.LSTDQ, policy=policy).fit(data)
    replayed = fv.ValueRegression(fv.DenseInput(3), "replay").fit(data.obs, data.reward)
    for learner in (replayed, evaluator):
        loaded = through_file(learner, tmp_path)
        assert rows_in(tmp_path / "thing.vfa", data.obs) == 0
        assert_array_equal(loaded.weights, learner.weights)
    assert_allclose(loaded.partial_fit(data).weights, evaluator.partial_fit(data).weights)


@pytest.mark.parametrize("feature_kind", ["tiles", "one-hot", "sparse", "fourier"])
@pytest.mark.parametrize("kind", SOLVE_FROM_ROWS)
def test_a_policy_keeps_its_support_and_its_file_does_not_grow_with_the_log(
    rng, tmp_path, kind, feature_kind
):
    features, draw = KINDS[feature_kind]
    data, sizes = as_transitions(random_rows(draw, rng, 2_000)), []
    for rows in (12, 2_000):
        agent = build(kind, features, gamma=0.5).partial_fit(data[:rows])
        loaded = through_file(agent, tmp_path)
        sizes.append((tmp_path / "thing.vfa").stat().st_size)
        assert_array_equal(loaded.supported(data.obs), agent.supported(data.obs))
        assert_array_equal(loaded.act(data.obs), agent.act(data.obs))
        assert (loaded.stop_reason, *loaded.unsupported) == (agent.stop_reason, *agent.unsupported)
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("feature_kind", ["tiles", "fourier"])
@pytest.mark.parametrize("lam", [0, 0.9])
def test_a_log_carries_on_through_a_file_or_says_how_to(rng, tmp_path, kind, feature_kind, lam):
    features, draw = KINDS[feature_kind]
    data = as_transitions(random_rows(draw, rng, 120, end_chance=0))
    settings = {"lam": lam} if "lam" in repr(build(kind, features)) else {}
    whole = build(kind, features, **settings).partial_fit(data[:70])
    loaded = through_file(whole, tmp_path)
    if kind in (*SOLVE_FROM_ROWS, *REPLAY, *WAIT_FOR_RETURNS):
        with pytest.raises(ValueError, match="data=True"):
            loaded.partial_fit(data[70:])
        assert_array_equal(loaded.weights, whole.weights)
        assert_array_equal(feed(loaded, "fit", data).weights, feed(whole, "fit", data).weights)
        loaded.partial_fit(data)
    else:
        loaded = through_file(loaded.partial_fit(data[70:90]), tmp_path).partial_fit(data[90:])
        assert_allclose(loaded.weights, whole.partial_fit(data[70:]).weights, 1e-6, 1e-8)


def test_a_broken_episode_is_still_noticed_after_a_file(rng, tmp_path):
    data = log(rng)
    loaded = through_file(on_raw_numbers(fv.TD).partial_fit(data[:50]), tmp_path)
    with pytest.raises(ValueError, match="not the next_obs"):
        loaded.partial_fit(data[51:])


def test_a_solver_without_its_rows_refuses_all_learning(rng, tmp_path):
    data = fv.collect("MountainCar-v0", steps=200, seed=0)
    tiles = fv.features_for(data)
    agent = through_file(fv.LSPI(tiles, 3).fit(data), tmp_path)
    whole = fv.LSTD(tiles, solver="iterative", n_outputs=2).fit(data)
    iterative = through_file(whole, tmp_path)
    for call in (
        lambda: agent.learn("MountainCar-v0", 5),
        lambda: agent.update(data.obs[0], 0, 1, data.obs[1]),
        lambda: iterative.merge(whole),
        lambda: whole.merge(iterative),
        lambda: through_file(agent, tmp_path, data=True).begin(data.obs[0]),
    ):
        with pytest.raises(ValueError, match="data=True"):
            call()
    assert agent.steps == iterative.steps == whole.steps == 200


@pytest.mark.parametrize("width", [3, 40], ids=["inline", "frames"])
@pytest.mark.parametrize("kind", REPLAY)
@pytest.mark.parametrize(("data", "kept"), [(None, [0, 1]), (True, [1, 1]), (False, [0, 0])])
def test_a_buffer_keeps_the_agents_own_experience_among_a_log(
    rng, tmp_path, width, kind, data, kept
):
    logged, own = log(rng, 20, width), log(rng, 40, width)
    agent = on_raw_numbers(kind, width)
    for part in (own[:20], own[20:]):
        agent.begin(part.obs[0])
        for next_obs, reward in zip(part.next_obs, part.reward, strict=True):
            agent.step(next_obs, reward)
        if agent.steps == 20:
            agent.partial_fit(logged)
    loaded = through_file(agent, tmp_path, data)
    found = [rows_in(tmp_path / "thing.vfa", rows.obs) / len(rows) for rows in (logged, own)]
    assert found == kept
    assert_array_equal(loaded.q_values(own.obs), agent.q_values(own.obs))
    assert loaded.step(own.obs[0], 1) in range(N_ACTIONS)


def test_experience_that_is_kept_is_sampled_whole(tmp_path):
    """The log pays 100 and the agent's own episodes pay 1 then 2, so a mixed-up row would show."""
    agent = fv.DQN(fv.OneHot(3), 1, gamma=0.5, n_step=2, learning_starts=10**6, seed=0)
    state = np.zeros(30, int)
    agent.fit(
        fv.Transitions(obs=state, action=state, reward=state + 100, next_obs=state), updates=0
    )
    for _ in range(10):
        agent.begin(1)
        agent.step(2, 1)
        agent.step(None, 2, True)
    loaded = through_file(agent, tmp_path).train(3_000)
    assert_allclose(loaded.q_values([1, 2]).ravel(), [2, 2], atol=0.1)


def test_dqn_without_its_buffer_fills_it_before_it_trains_again(tmp_path):
    agent = fv.DQN(4, 2, learning_starts=100, seed=0)
    agent.learn("CartPole-v1", 150)
    loaded = through_file(agent, tmp_path, data=False)
    with pytest.raises(ValueError, match="data=True"):
        loaded.train(1)
    loaded.learn("CartPole-v1", 109)
    assert loaded.updates == 50 + 10


def test_a_plain_buffer_is_emptied_only_on_request(tmp_path):
    buffer = fv.PrioritizedReplayBuffer(10, ())
    buffer.extend([0, 1], [0, 0], [0.0, 1.0], [1, 2])
    assert [len(through_file(buffer, tmp_path, data)) for data in (None, True, False)] == [2, 2, 0]
    with pytest.raises(TypeError, match="data"):
        buffer.save(tmp_path / "thing.vfa", data="yes")


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickles_and_copies_keep_the_log_and_saving_changes_nothing(rng, tmp_path, copier):
    data = log(rng)
    agent = on_raw_numbers(fv.LSPI).partial_fit(data[:70])
    agent.save(tmp_path / "agent.vfa")
    expected = on_raw_numbers(fv.LSPI).partial_fit(data).weights
    assert_array_equal(copier(agent).partial_fit(data[70:]).weights, expected)
