"""Using the policy that `improve` returns, and reading its report."""

import copy
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.offline.improvement.changes import Ranges, describe_changes

pytestmark = pytest.mark.once

OBS = ["city", "plan", "logins"]
TODAY = pd.DataFrame({"logins": [0, 2, 2], "plan": ["pro", "pro", "basic"]})


def table(seed=0):
    """On the pro plan a call pays for each login. On the basic one, a call is as good as none."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"city": rng.choice(["Oslo", "Lima"], 3000), "done": True})
    log["plan"], log["logins"] = rng.choice(["basic", "pro"], 3000), rng.integers(3, size=3000)
    log["offer"] = rng.choice(["call", "none"], 3000, p=[0.3, 0.7])
    pays = (log["plan"] == "pro") & (log["offer"] == "call")
    return log.assign(reward=np.where(pays, log["logins"] - 0.5, 0))


def read(log):
    return fv.Transitions.from_table(log, obs=OBS, action="offer", terminated="done")


@pytest.fixture(scope="module")
def result():
    return fv.improve(read(table()))


def test_it_changes_only_where_the_log_shows_a_gain(result):
    assert_allclose(result.policy.probabilities(TODAY)[:, 0], [0, 1, 0.3], atol=0.1)
    assert_allclose(result.policy.q_values(TODAY), [[-0.5, 0], [1.5, 0], [0, 0]], atol=0.05)
    assert result.gain.value == pytest.approx((0.3 * 0.5 + 0.7 * 0.5 + 0.7 * 1.5) / 6, abs=0.03)


def test_the_report_says_what_changes_and_where(result):
    assert (result.verdict, sorted(result.columns)) == ("better", ["logins", "plan"])
    assert "; no effect was found for city\n" in str(result)
    (line,) = (line for line in str(result).splitlines() if line.startswith("  call: from 3"))
    assert "where plan is pro" in line or "where logins is above 0" in line
    assert len(fv.plot.policy_changes(result).lines) == 4


def test_a_change_that_is_the_same_everywhere_is_given_no_condition():
    months = [Ranges.of("month", np.arange(2.0), None)]
    logged, improved = np.array([[0.46, 0.54], [0.54, 0.46]]), np.eye(2)[[0, 0]]
    first, _ = describe_changes(months, ["call", "wait"], logged, improved)
    assert first == "  call: from 50% of the decisions to 100%"


def test_every_form_of_observation_gives_the_same_probabilities(result):
    policy = result.policy
    expected = policy.probabilities(TODAY)
    cells = [["Lima", "pro", 0], ["Oslo", "pro", 2], ["Lima", "basic", 2]]
    codes = np.array([[0, 1, 0], [1, 1, 2], [0, 0, 2]])
    for batch in (cells, codes, TODAY.to_dict("list"), TODAY.to_dict("records")):
        assert_array_equal(policy.probabilities(batch), expected)
    for row in (cells[1], codes[1], TODAY.iloc[1], {"PLAN": "pro", "logins": 2}):
        assert_allclose(policy.probabilities(row), expected[1], atol=1e-6)
        assert policy.act(row) == 0
    assert policy.probabilities(TODAY[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("obs", "mask", "cause"),
    [
        (TODAY[["plan"]], None, "logins"),
        (np.zeros((2, 2)), None, "shape"),
        (TODAY, [True] * 3, "each of the 2 actions"),
        (TODAY, [[True, True], [False, False], [True, True]], "no action in row 1"),
    ],
)
def test_a_bad_observation_or_mask_is_named(result, obs, mask, cause):
    with pytest.raises(ValueError, match=cause):
        result.policy.act(obs, mask)


def test_act_and_predict_follow_the_probabilities(result, tmp_path):
    policy, many = copy.deepcopy(result.policy), pd.concat([TODAY] * 2000)
    chance = policy.probabilities(TODAY)[2, 0]
    assert (policy.act(many)[2::3] == 0).mean() == pytest.approx(chance, abs=0.05)
    assert set(policy.act(many, greedy=True)[2::3]) == set(policy.act(many, [False, True])) == {1}
    many.to_csv(tmp_path / "in.csv", index=False)

    def calls(seed):
        fv.predict_table(policy, tmp_path / "in.csv", tmp_path / "out.csv", seed=seed)
        return pd.read_csv(tmp_path / "out.csv")["best_action"][2::3] == "call"

    assert calls(None).mean() == pytest.approx(chance, abs=0.05)
    assert calls(None).equals(calls(None))
    assert not calls(1).equals(calls(2))
    monday = calls(None)
    many.assign(day="Tuesday").to_csv(tmp_path / "in.csv", index=False)
    assert not calls(None).equals(monday)


def test_a_saved_policy_acts_alike_and_holds_no_unused_column(result, tmp_path):
    policy, many = copy.deepcopy(result.policy), pd.concat([TODAY] * 20)
    policy.act(many)
    policy.save(path := tmp_path / "policy.vfa")
    twins = fv.load(path), pickle.loads(pickle.dumps(policy))
    expected = policy.act(many)
    for twin in twins:
        assert_array_equal(twin.act(many), expected)
    with zipfile.ZipFile(path) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert (b"basic" in contents, b"Oslo" in contents) == (True, False)


def test_it_is_valued_on_a_table_that_numbers_its_categories_differently(result):
    fresh = table(1).query("plan == 'pro'")
    data = read(fresh)
    found = fv.estimate_value(data, features=fv.features_for(data), policy=result.policy, seed=0)
    assert found.value == pytest.approx((0 + 0.5 + 1.5) / 3, abs=0.08)


def test_evaluate_and_collect_follow_the_probabilities_under_their_own_seed():
    # Neither action pays, so the policy keeps the log's shares.
    env = fv.FiniteMDP(np.ones((1, 2, 1)), np.zeros((1, 2)), max_episode_steps=10)
    rng = np.random.default_rng(0)
    data = fv.collect(env, steps=2000, policy=lambda _: int(rng.random() < 0.25), seed=0)
    policy = fv.improve(data).policy
    first, second = (fv.collect(env, steps=1000, policy=policy, seed=1).action for _ in range(2))
    assert_array_equal(first, second)
    assert first.mean() == pytest.approx(0.25, abs=0.07)
    paying = fv.FiniteMDP(np.ones((1, 2, 1)), [[0.0, 1.0]], max_episode_steps=10)
    assert fv.evaluate(policy, paying, episodes=50, seed=0).mean == pytest.approx(2.5, abs=0.9)


def test_a_log_of_dicts_gives_a_policy_that_reads_them_by_key():
    space = gym.spaces.Dict(noise=gym.spaces.Discrete(1), place=gym.spaces.Discrete(4))
    env = gym.wrappers.TransformObservation(
        fv.envs.chain_walk(4, rewarded=[1, 2], max_episode_steps=50),
        lambda s: {"noise": 0, "place": s},
        space,
    )
    policy = fv.improve(fv.collect(env, steps=3000, seed=0), gamma=0.9).policy
    assert policy.act([{"place": 0, "noise": 0}, {"place": 3, "noise": 0}]).tolist() == [1, 0]
    assert fv.evaluate(policy, env, episodes=3, seed=0).mean > 35
    with pytest.raises(ValueError, match="plaec"):
        policy.act({"plaec": 0, "noise": 0})


def test_masks_of_an_environment_are_learned_and_obeyed():
    data = fv.collect("Taxi-v4", steps=3000, seed=0)
    played = fv.collect("Taxi-v4", steps=300, policy=fv.improve(data).policy, seed=1)
    inside = np.flatnonzero(~played.starts)
    assert played.next_mask[inside - 1, played.action[inside]].all()
