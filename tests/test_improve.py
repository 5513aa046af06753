"""`improve`, on problems in which the value of every policy is known."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
from logged_problems import Bus, Churn, Debts, Ids, Inventory, Machine, Placebo, Problem

pytestmark = pytest.mark.once


def trials(problem, seeds, episodes=None, **roles):
    """Return the results on several logs, and the true gain of each policy."""
    logs = (problem.transitions(seed, episodes, **roles) for seed in seeds)
    results = [fv.improve(data, gamma=problem.gamma) for data in logs]
    values = [problem.value(result.policy.probabilities) for result in results]
    return results, np.array(values) - problem.logged


def times_held(results, gains):
    pairs = zip(results, gains, strict=True)
    return sum(result.gain.low - 1e-6 <= gain <= result.gain.high + 1e-6 for result, gain in pairs)


@pytest.mark.long
@pytest.mark.parametrize(
    ("problem", "share", "representation"),
    [
        (Bus(), 0.8, "counts"),
        (Machine(), 0.7, "counts"),
        (Machine(jitter=True), 0.7, "tiles"),
        (Inventory(), 0.45, "counts"),
        (Ids(100), 0.9, "counts"),
    ],
)
def test_it_gains_much_of_what_is_possible_and_says_how_much(problem, share, representation):
    results, gains = trials(problem, range(5))
    assert gains.min() > 0
    assert np.median(gains) > share * (problem.best - problem.logged)
    assert times_held(results, gains) >= 3
    assert sum(result.verdict == "better" for result in results) >= 3
    assert {result.representation for result in results} == {representation}


@pytest.mark.long
def test_it_finds_the_columns_that_matter_in_a_raw_table():
    problem = Churn(raw=True)
    (result,), (gain,) = trials(problem, [0])
    assert sorted(result.columns[:3]) == ["contacts", "logins", "plan"]
    assert len(result.columns) < 6
    assert gain > 0.4 * (problem.best - problem.logged)
    assert f"It depends on {', '.join(result.columns)}; " in str(result)


@pytest.mark.long
def test_a_nearly_deterministic_log_is_not_made_worse():
    problem = Inventory(override=0.01)
    assert trials(problem, range(4))[1].min() > -problem.tolerance


@pytest.mark.long
def test_actions_that_do_nothing_show_no_gain():
    problem = Placebo()
    results, _ = trials(problem, range(12), episodes=100)
    assert sum(result.verdict == "better" for result in results) <= 2
    # The day is not a column, so only the returns themselves give the right value.
    assert_allclose([result.logged.value for result in results], problem.logged, rtol=0.04)
    assert all("such as the time left" in str(result) for result in results)


@pytest.mark.long
def test_more_data_gives_more_gain():
    problem = Churn()
    few, many = (trials(problem, range(3), episodes)[1].mean() for episodes in (300, 2500))
    assert many > few + 10


def test_a_quantity_that_is_fixed_through_an_episode_is_not_taken_for_its_id():
    problem = Debts()
    results, gains = trials(problem, range(2), episodes=1500)
    assert "counts" not in {result.representation for result in results}
    assert gains.min() > 0.6 * (problem.best - problem.logged)
    assert_allclose([result.gain.value for result in results], gains, rtol=0.3)


def test_nor_is_one_that_a_few_episodes_share():
    data = Debts().transitions(0, episodes=1500)
    rounded = {name: getattr(data, name) // [1, 10] for name in ("obs", "next_obs")}
    assert fv.improve(dataclasses.replace(data, **rounded), gamma=0.9).representation != "counts"


def test_a_column_that_only_decides_which_action_works_is_kept():
    problem = Debts(practice=[0.15, 0.3, 0.55], others=3)
    results, gains = trials(problem, range(2), episodes=1500)
    assert all("kind" in result.columns for result in results)
    assert gains.min() > 0.6 * (problem.best - problem.logged)


def pole_log(epsilon, seed):
    rng = np.random.default_rng(seed)

    def act(obs):
        return int(rng.integers(2) if rng.random() < epsilon else obs[2] + 0.3 * obs[3] > 0)

    return fv.collect("CartPole-v1", steps=10_000, policy=act, seed=seed)


@pytest.mark.long
@pytest.mark.parametrize("epsilon", [0.02, 0.6])
def test_a_pole_stays_up_whether_the_log_explored_or_not(epsilon):
    policies = (fv.improve(pole_log(epsilon, seed)).policy for seed in range(3))
    played = [fv.evaluate(p, "CartPole-v1", episodes=4, seed=0, max_steps=250) for p in policies]
    assert np.median([one.mean for one in played]) > 200


class Confounded(Problem):
    """The sick get the drug and do badly. It helps everyone, but no column shows who is sick."""

    episodes, horizon = 4000, 1

    def __init__(self):
        self.moves, self.rewards = np.zeros((2, 2, 2)), np.array([[3.0, 4.0], [0.0, 1.0]])
        self.practice, self.start = np.array([[0.9, 0.1], [0.1, 0.9]]), np.array([0.5, 0.5])

    def emit(self, state, rng):
        return pd.DataFrame({"ward": np.zeros(len(state))})


def test_propensities_undo_what_the_columns_do_not_show():
    (result,), (gain,) = trials(Confounded(), [0], propensity="propensity")
    assert gain == pytest.approx(0.5, abs=0.01)
    assert result.gain.value == pytest.approx(gain, abs=0.3)
    assert trials(Confounded(), [0])[1][0] < 0


def store_rule(rng, n):
    """Each of 500 stores has its own right action. That is too many for a feature each."""
    store, x = rng.integers(500, size=n), rng.normal(size=n)
    return pd.DataFrame({"store": 7919 * store % 1009, "x": x}), np.eye(3)[store**2 % 7 % 3] * 2


def scorecard(rng, n):
    columns = rng.normal(size=(n, 30))
    score = columns.sum(axis=1) / np.sqrt(30)
    return pd.DataFrame(columns).add_prefix("x"), np.c_[0 * score, 2 * score]


def rare_flag(rng, n):
    is_fraud = rng.random(n) < 0.004
    columns = pd.DataFrame({"x": rng.normal(size=n), "fraud": is_fraud})
    return columns, np.c_[np.where(is_fraud, -50, 1), np.zeros(n)]


@pytest.mark.parametrize(
    ("problem", "names"),
    [(store_rule, ["store"]), (store_rule, None), (scorecard, None), (rare_flag, None)],
)
def test_a_fixed_rule_that_is_already_right_is_copied_and_no_gain_is_claimed(rng, problem, names):
    columns, rewards = problem(rng, 6000)
    log = columns.assign(a=rewards.argmax(axis=1), done=True)
    log["reward"] = rewards.max(axis=1) + columns.iloc[:, -1] + rng.normal(size=len(log))
    fit = fv.fit_table(log, obs=[*columns], action="a", terminated="done", categorical=names)
    columns, rewards = problem(rng, 20_000)
    value = (fit.model.probabilities(columns) * rewards).sum(axis=1).mean()
    assert value > 0.95 * rewards.max(axis=1).mean()
    assert not fit.beats_logged


def test_a_column_that_the_action_drives_is_kept_although_it_has_not_mattered_yet(rng):
    mailed = rng.random((300, 10)) < 0.3
    log = pd.DataFrame({"user": np.repeat(range(300), 10), "mail": mailed.ravel().astype(int)})
    log["mails"], log["spend"] = (mailed.cumsum(axis=1) - mailed).ravel(), rng.normal(size=3000)
    log["reward"] = log["mail"] + rng.normal(size=3000)
    roles = {"action": "mail", "episode": "user", "ends": "terminated"}
    assert "mails" in fv.fit_table(log, obs=["spend", "mails"], **roles).improvement.columns


def test_a_copy_that_is_surely_worse_than_the_log_is_not_recommended():
    problem = Confounded()
    problem.rewards = np.array([[2.0, 0.0], [0.0, 2.0]])
    (result,), _ = trials(problem, [0], propensity="propensity")
    assert result.gain.high < 0
    assert "Verdict: not better. Do not use it" in str(result)
    assert "no sure gain" not in str(result)


def test_elapsed_times_discount_each_row():
    """Waiting pays 10 later and selling pays 6 now, so the delay decides."""
    rng, choices = np.random.default_rng(0), []
    for delay in (1, 10):
        rows = []
        for waits in rng.random(300) < 0.5:
            rows += (
                [(0, "wait", 0, delay, 0), (1, "sell", 10, 1, 1)]
                if waits
                else [(0, "sell", 6, 1, 1)]
            )
        log = pd.DataFrame(rows, columns=["stage", "move", "reward", "days", "done"])
        roles = {"obs": "stage", "action": "move", "terminated": "done", "elapsed": "days"}
        policy = fv.fit_table(log, **roles, gamma=0.9).model
        choices.append(policy.action_names[policy.act(0, greedy=True)])
    assert choices == ["wait", "sell"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_the_units_of_the_reward_do_not_matter(scale, shift):
    data = Machine(jitter=True).transitions(0, episodes=60)
    plain = fv.improve(data)
    other = fv.improve(dataclasses.replace(data, reward=scale * data.reward + shift))
    assert other.gain.value == pytest.approx(scale * plain.gain.value, rel=0.05)
    assert_allclose(
        other.policy.probabilities(data.obs), plain.policy.probabilities(data.obs), atol=0.05
    )


def test_one_long_run_and_shuffled_rows_can_both_be_improved_on(rng):
    data = fv.collect(
        fv.envs.chain_walk(4, rewarded=[1, 2], max_episode_steps=10**6), steps=4000, seed=0
    )
    whole, shuffled = (fv.improve(d, gamma=0.9) for d in (data, data[rng.permutation(len(data))]))
    for result in (whole, shuffled):
        assert (result.verdict, result.policy.act([0, 1, 2, 3]).tolist()) == (
            "better",
            [1, 1, 0, 0],
        )
    assert whole.logged.episodes == 1
    assert "counts as a new episode" in str(shuffled)


@pytest.mark.parametrize("seed", range(25))
def test_any_small_log_gives_a_policy_and_an_ordered_interval(seed):
    rng = np.random.default_rng(seed)
    rows, width, n_actions = rng.choice([2, 3, 9, 60, 300]), rng.integers(1, 4), rng.integers(1, 5)
    obs = (rng.normal(size=(rows + 1, width)) * rng.choice([0, 1, 100], width)).round(
        rng.integers(3)
    )
    data = fv.Transitions(
        obs=obs[:-1],
        next_obs=obs[1:],
        action=rng.integers(n_actions, size=rows) * rng.choice([1, 3]) + rng.choice([-2, 0, 7]),
        reward=rng.normal(size=rows) * rng.choice([0, 1]) + rng.choice([0, 1]),
        terminated=rng.random(rows) < rng.choice([0, 0.2, 1]),
    )
    result = fv.improve(data, gamma=rng.choice([0, 0.5, 0.999]), seed=seed)
    for estimate in (result.gain, result.logged, result.learned):
        assert -np.inf < estimate.low <= estimate.value <= estimate.high < np.inf
    assert_allclose(result.policy.probabilities(obs).sum(axis=1), 1)
    assert np.isin(result.policy.act(obs), data.action).all()
    assert rows > 9 or result.verdict == "unproven"


@pytest.mark.parametrize(
    ("change", "gamma", "cause"),
    [
        ({"action": None}, 0.9, "no action column"),
        ({"rho": np.ones(50)}, 0.9, "propensity"),
        ({"reward": np.ones((50, 2))}, 0.9, "2 rewards in each row"),
        ({"reward": np.full(50, 1e30)}, 0.9, "reward is 1e\\+30"),
        ({"action": np.arange(50) * 10**5}, 0.9, "renumber"),
        ({"action_names": ["only"]}, 0.9, "do not match its names"),
        ({}, 1, "no episode terminates"),
        ({}, 1.5, "gamma must be between"),
    ],
)
def test_what_cannot_be_improved_on_is_refused(change, gamma, cause):
    data = dataclasses.replace(fv.collect("ChainWalk4-v0", steps=50, seed=0), **change)
    with pytest.raises(ValueError, match=cause):
        fv.improve(data, gamma=gamma)
