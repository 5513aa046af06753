"""A rule of the user's own, in Python or compiled, equals each of ours."""

import copy
import pickle
import sys

import cloudpickle
import gymnasium
import numpy as np
import pytest
from numba import cfunc
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa import rules
from own_rules import Traced, doing
from streams import AGENT_KINDS, KINDS, N_ACTIONS, as_transitions, random_rows

CAR = "MountainCar-v0"
TILES = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=8, tilings=8)


class Compiled(fv.Rule):
    """Traced TD, with the step multiplied by state[0] and a count of the updates in state[1]."""

    def __init__(self, share=1.0):
        self.state = [share, 0]

    @cfunc(fv.Rule.UPDATE)
    def update(t, weights, state, error):
        rules.decay(weights, t.trace_decay)
        error[0] = t.reward + t.discount * t.next_value - rules.value(weights, t.x)
        rules.add_trace(weights, t.x, t.rho)
        rules.step(weights, state[0] * t.alpha * error[0])
        state[1] += 1

    def reset(self):
        self.state[1] = 0


class TrueOnline(fv.Rule):
    def update(self, t, weights):
        weights.decay(t.trace_decay)
        value = weights.value(t.x)
        error = t.reward + t.discount * t.next_value - value
        shift = 0 if t.starts else value - t.memory[0]
        weights.add_trace(t.x, t.alpha * (1 - weights.trace_dot(t.x)))
        weights.add(t.x, -t.alpha * shift)
        weights.step(error + shift)
        t.memory[0] = t.next_value
        return error


class Corrected(fv.Rule):
    """TDC(0), with β = 0.02."""

    def update(self, t, weights):
        error = t.reward + t.discount * t.next_value - weights.value(t.x)
        expected = weights.secondary.value(t.x)
        weights.add(t.x, t.alpha * error)
        weights.add(t.next_x, -t.alpha * t.discount * expected)
        weights.secondary.add(t.x, 0.02 * (error - expected))
        return error


class Replacing(fv.Rule):
    def update(self, t, weights):
        weights.decay(t.trace_decay)
        error = t.reward + t.discount * t.next_value - weights.value(t.x)
        weights.replace_trace(t.x)
        weights.step(t.alpha * error)
        return error


class OwnExpectation(fv.Rule):
    """Expected Sarsa(0), which forms its own target."""

    def update(self, t, weights):
        next_value = sum(
            weights.next_probability(a) * weights.value(weights.with_action(t.next_x, a))
            for a in range(t.n_actions)
        )
        error = t.reward + t.discount * next_value - weights.value(t.x)
        weights.add(t.x, t.alpha * error)
        return error


@pytest.mark.parametrize("make", [Traced, Compiled])
@pytest.mark.parametrize(
    ("kind", "target"),
    [(fv.Sarsa, "sampled"), (fv.ExpectedSarsa, "expected"), (fv.QLearning, "greatest")],
)
@pytest.mark.parametrize("n_envs", [1, 3])
def test_it_equals_the_built_in_agent_bit_for_bit(make, kind, target, n_envs):
    rule, settings = make(), {"alpha": 0.01, "lam": 0.9, "epsilon": 0.2, "seed": 3}
    rule.target = target
    agents = kind(TILES, 3, **settings), fv.RuleAgent(TILES, 3, rule=rule, **settings)
    for agent in agents:
        agent.learn(CAR if n_envs == 1 else fv.envs.make_vec(CAR, n_envs), 2_000)
    assert agents[0].weights.any()
    assert_array_equal(agents[0].weights, agents[1].weights)


@pytest.mark.parametrize(("features", "draw"), KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(
    ("rule", "kind", "settings"),
    [
        (Traced(), fv.TD, {"lam": 0.8}),
        (Replacing(), fv.TD, {"lam": 0.8, "trace": "replacing"}),
        (TrueOnline(), fv.TrueOnlineTD, {"lam": 0.8}),
        (Corrected(), fv.TDC, {"lam": 0, "beta": 0.02}),
    ],
    ids=["accumulating", "replacing", "dutch", "gradient"],
)
def test_it_can_be_each_predictor(rng, features, draw, rule, kind, settings):
    data = as_transitions(random_rows(draw, rng, 150))
    ours = kind(features, alpha=0.01, gamma=0.9, **settings).fit(data)
    theirs = fv.RulePredictor(features, rule=rule, alpha=0.01, gamma=0.9, lam=settings["lam"])
    assert_allclose(theirs.fit(data).weights, ours.weights, atol=1e-12)
    if kind is fv.TDC:
        assert_allclose(theirs.secondary_weights, ours.secondary_weights, atol=1e-12)


@pytest.mark.parametrize(("features", "draw"), AGENT_KINDS.values(), ids=AGENT_KINDS)
def test_it_can_read_other_actions_and_the_policy(rng, features, draw):
    settings = {"alpha": 0.01, "lam": 0, "exploration": fv.Softmax(0.5)}
    ours = fv.ExpectedSarsa(features, N_ACTIONS, **settings)
    theirs = fv.RuleAgent(features, N_ACTIONS, rule=OwnExpectation(), **settings)
    for row in random_rows(draw, rng, 80):
        given = row.obs, rng.integers(N_ACTIONS), row.reward, row.next_obs, row.terminated
        mask = np.arange(N_ACTIONS) != rng.integers(N_ACTIONS)
        assert theirs.update(*given, next_mask=mask) == pytest.approx(
            ours.update(*given, next_mask=mask)
        )


def test_a_log_gives_the_next_action():
    data = fv.collect(CAR, steps=500, seed=0)
    ours = fv.Sarsa(TILES, 3, alpha=0.01).fit(data)
    theirs = fv.RuleAgent(TILES, 3, rule=Traced(), alpha=0.01).fit(data)
    # The built-in rule corrects its update afterwards, which is the same but for rounding.
    assert_allclose(theirs.weights, ours.weights, atol=1e-10)


@pytest.mark.parametrize("settings", [{}, {"average_reward": True}, {"initial_value": 7}])
def test_with_the_level_it_follows_the_default_predictor(settings):
    data, rule = fv.collect("MountainCar-v0", steps=3_000, seed=0), Traced()
    rule.uses_level = True
    ours = fv.TD(TILES, lam=0.5, **settings).fit(data)
    theirs = fv.RulePredictor(TILES, rule=rule, lam=0.5, **settings).fit(data)
    assert_allclose(theirs.predict(data.obs), ours.predict(data.obs), atol=1e-8)


def test_by_default_a_rule_sees_the_true_rewards_and_keeps_its_own_fixed_point(rng):
    class Expectile(fv.Rule):
        def update(self, t, weights):
            assert t.reward in (0, 1)
            error = t.reward + t.discount * t.next_value - weights.value(t.x)
            weights.add(t.x, t.alpha * error * (0.9 if error > 0 else 0.1))
            return error

    zeros = np.zeros(20_000)
    data = fv.Transitions(obs=zeros, next_obs=zeros, reward=np.arange(20_000) % 2)
    predictor = fv.RulePredictor(fv.OneHot(1), rule=Expectile(), gamma=0.9).fit(data)
    assert predictor.predict(0) == pytest.approx(0.9 / (1 - 0.9), rel=0.01)


def test_each_environment_has_its_own_memory():
    def count(t, weights):
        t.memory[3] += 1
        seen.append(t.memory[3])

    seen = []
    envs = fv.envs.make_vec(lambda: fv.envs.MountainCar(max_episode_steps=50), 3)
    fv.RuleAgent(TILES, 3, rule=doing(count)).learn(envs, 300)
    assert sorted(seen) == sorted([*range(1, 51)] * 6)


def test_a_rule_can_see_the_features():
    def look(t, weights):
        seen.extend([weights.features(t.x), weights.features(t.next_x), weights.squared_norm(t.x)])

    seen = []
    fv.RulePredictor(fv.SparseInput(9), rule=doing(look)).update(([2, 5], [3, 4]), 0, None, True)
    assert [part.tolist() for part in (*seen[0], *seen[1])] == [[2, 5], [3, 4], [], []]
    assert seen[2] == 25


def test_vector_actions_are_listed():
    space = gymnasium.spaces.MultiDiscrete([5, 5, 5])
    agent = fv.RuleAgent(fv.OneHot(1), space, rule=Traced(), alpha=1)
    agent.update(0, [1, 2, 3], 1.0, None, True)
    assert agent.act(0, greedy=True).tolist() == [1, 2, 3]


def test_the_state_holds_settings_and_memory():
    data, rule = fv.collect(CAR, steps=100, seed=0), Compiled(share=0.5)
    halved = fv.RulePredictor(TILES, rule=rule, alpha=0.02).fit(data).fit(data)
    assert rule.state.tolist() == [0.5, 100]
    rule.state = [0.5, 1]
    assert halved.partial_fit(data[7:9]).rule.state[1] == 3
    with pytest.raises(AttributeError, match="target is fixed"):
        rule.target = "greatest"
    assert_allclose(
        halved.fit(data).weights, fv.TD(TILES, alpha=0.01).fit(data).weights, atol=1e-12
    )


def test_rules_do_not_share_the_state_of_their_class():
    class Counting(Compiled):
        state = np.array([1.0, 0])
        __init__ = object.__init__

    fv.RulePredictor(TILES, rule=Counting()).learn(CAR, 5)
    assert Counting().state.tolist() == [1, 0]


@pytest.mark.once
def test_a_folder_keeps_the_runs_of_two_rules_of_one_class_apart(tmp_path):
    class Scaled(fv.Rule):
        def __init__(self, down):
            self.down = down

        def update(self, t, weights):
            error = t.reward + t.discount * t.next_value - weights.value(t.x)
            weights.add(t.x, 0.5 * error * (self.down if error < 0 else 1))
            return error

    def scores(*downs):
        options = {"seeds": 20, "episodes": 1, "n_jobs": 1, "out": tmp_path}
        grid = {"rule": [*map(Scaled, downs)]}
        return fv.sweep(fv.RulePredictor, "RandomWalk19-v0", grid=grid, **options).scores

    first = scores(0.1, 1)
    assert not np.array_equal(*first)
    assert_array_equal(scores(1, 0.1), first[::-1])


@pytest.mark.parametrize("make", [Compiled, TrueOnline, Corrected])
def test_a_copy_carries_on_exactly(make, tmp_path):
    agent = fv.RuleAgent(TILES, 3, rule=make(), alpha=0.01, seed=0)
    agent.learn(CAR, 150)
    agent.save(tmp_path / "agent.vfa")
    loaded = fv.load(tmp_path / "agent.vfa")
    assert_array_equal(loaded.weights, agent.weights)
    for learn in (lambda twin: twin.learn(CAR, 1), lambda twin: twin.fit(fv.collect(CAR, steps=1))):
        with pytest.raises(ValueError, match="assign the learner's rule"):
            learn(loaded)
    loaded.rule = make()
    twins = loaded, copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))
    for learner in (agent, *twins):
        learner.learn(CAR, 150)
    for twin in twins:
        assert twin.rule is not agent.rule
        assert_array_equal(twin.weights, agent.weights)
        assert_array_equal(twin.rule.state, agent.rule.state)


@pytest.mark.parametrize("make", [TrueOnline, Corrected])
def test_a_checkpoint_in_several_environments_carries_on_exactly(make, tmp_path):
    def interrupt(history):
        raise KeyboardInterrupt

    def envs():
        return fv.envs.make_vec(CAR, 3)

    whole, cut = (fv.RuleAgent(TILES, 3, rule=make(), alpha=0.01, seed=0) for _ in range(2))
    whole.learn(envs(), 900)
    with pytest.raises(KeyboardInterrupt):
        cut.learn(envs(), 900, checkpoint=tmp_path / "run.vfa", callback=interrupt)
    resumed = fv.load(tmp_path / "run.vfa")
    resumed.rule = make()
    resumed.learn(envs(), resumed.steps_left)
    assert_array_equal(resumed.weights, whole.weights)


@pytest.mark.once
def test_a_numba_rule_that_has_no_module_can_be_sent_to_a_process(monkeypatch):
    from fastvfa.rules import add

    class Local(fv.Rule):
        @cfunc(fv.Rule.UPDATE)
        def update(t, weights, state, error):
            error[0] = t.reward / (t.step - 1)
            add(weights, t.x, 2.0)

    sent = pickle.loads(cloudpickle.dumps(Local.update))
    rule = type("Sent", (fv.Rule,), {"update": sent})()
    predictor = fv.RulePredictor(fv.OneHot(1), rule=rule)
    assert predictor.update(0, 3.0, 0) == -3
    assert predictor.weights.tolist() == [2]
    # The next step divides by zero, which numba can only print.
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    with pytest.raises(ValueError, match="may have raised an exception"):
        predictor.update(0, 3.0, 0)


@pytest.mark.once
def test_a_sweep_takes_a_rule_and_varies_its_parameters():
    learners = {"ours": fv.Sarsa, "object": Traced(), "class": Compiled}
    options = {"settings": {"alpha": 0.1, "epsilon": 0.1}, "seeds": 2, "steps": 500, "n_jobs": 1}
    result = fv.sweep(learners, "ChainWalk4-v0", grid={"share": [1.0, 0.0]}, **options)
    assert [point.get("share") for point in result.points] == [None, None, 1, 0]
    assert_array_equal(result.curves[1:3], result.curves[[0, 0]])
    assert result.scores[3].max() < result.scores[0].min()


@pytest.mark.parametrize("make", [Traced, Compiled])
def test_its_run_has_the_diagnostics_of_the_built_in_rule(make):
    settings = {"alpha": 0.01, "lam": 0.5, "seed": 0}
    ours = fv.TD(TILES, **settings).learn(CAR, 300)
    theirs = fv.RulePredictor(TILES, rule=make(), **settings).learn(CAR, 300)
    for name in ("td_errors", "mean_values", "step_sizes"):
        assert_allclose(getattr(theirs, name), getattr(ours, name), atol=1e-12, err_msg=name)
