"""An observation or a logged action that does not fit is refused, with its true cause."""

import copy
import enum
from collections import OrderedDict, defaultdict, namedtuple
from types import MappingProxyType

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import fastvfa as fv
from test_contract import LEARNERS, build

pytestmark = pytest.mark.once

GRID = spaces.Dict(col=spaces.Discrete(4), row=spaces.Discrete(4))
PAIR = spaces.Dict(floor=spaces.Discrete(4), load=spaces.Box(0, 1, (2,)))
GOOD = {"row": 2, "col": 0}
FAULTS = {
    "unknown key 'Row' and lacks the key 'row'": {"col": 0, "Row": 2},
    "lacks the key 'row'": {"col": [0, 2]},
    "unknown key 'z'": GOOD | {"z": []},
    r"\['col'\] has 2 numbers; expected 1": {"col": [0, 2], "row": []},
    r"\['row'\] must be a number": {"col": 0, "row": "two"},
}
AGENTS = [kind for kind in LEARNERS if hasattr(kind, "act")]


class Stairs(gymnasium.Env):
    """Action 1 climbs and 0 descends. Floor 3 ends it, and the best return is 3."""

    def __init__(self, space=GRID, show=lambda floor: {"col": 0, "row": floor}):
        self.observation_space, self.action_space, self.show = space, spaces.Discrete(2), show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.floor = self.clock = 0
        return self.show(0), {}

    def step(self, action):
        self.floor, self.clock = max(self.floor + 2 * int(action) - 1, 0), self.clock + 1
        top = self.floor == 3
        return self.show(self.floor), 5.0 if top else -1.0, top, self.clock >= 25, {}


def log_of(*observations):
    obs = [*observations]
    return fv.Transitions(obs=obs, action=[0] * len(obs), reward=[1] * len(obs), next_obs=obs)


def blank(kind=fv.QLearning, **settings):
    return kind(fv.OneHot([4, 4]), 2, seed=0, **settings)


def after(agent, method, *arguments):
    getattr(agent, method)(*arguments)
    return agent


SOURCES = {
    "for_env": lambda: fv.QLearning.for_env(Stairs()),
    "network": lambda: fv.DQN.for_env(Stairs(), hidden=[4]),
    "learn": lambda: after(blank(), "learn", Stairs(), 5),
    "vector": lambda: after(blank(), "learn", gymnasium.vector.SyncVectorEnv([Stairs] * 2), 6),
    "begin": lambda: after(blank(), "begin", GOOD),
    "update": lambda: after(blank(), "update", GOOD, 0, 1, GOOD),
    "fit": lambda: blank(fv.LSPI).fit(log_of(GOOD)),
    "collect": lambda: blank(fv.LSPI).fit(fv.collect(Stairs(), steps=9, seed=0)[2:]),
    "merge": lambda: blank(fv.LSTDQ).merge(blank(fv.LSTDQ).fit(log_of(GOOD, GOOD))),
    "fit on arrays": lambda: fv.QLearning.for_env(Stairs()).fit(log_of([0, 2])),
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_other_keys_are_refused_by_every_call(make, tmp_path):
    make().save(tmp_path / "agent.vfa", data=True)
    for agent in make(), fv.load(tmp_path / "agent.vfa"), copy.deepcopy(make()):
        assert agent.obs_layout == {"col": 1, "row": 1}
        assert_array_equal(agent.q_values(GOOD), agent.q_values([0, 2]))
        agent.begin(GOOD)
        calls = [agent.act, agent.q_values, agent.probabilities, agent.begin]
        calls += [
            lambda obs, agent=agent: agent.step(obs, 1),
            lambda obs, agent=agent: agent.update(obs, 0, 1, GOOD),
            lambda obs, agent=agent: agent.update(GOOD, 0, 1, obs),
            lambda obs, agent=agent: agent.act([GOOD, obs]),
            lambda obs, agent=agent: agent.q_values([obs]),
        ]
        calls += [agent.supported] if hasattr(agent, "supported") else []
        steps = agent.steps
        for words, obs in FAULTS.items():
            for call in calls:
                with pytest.raises((ValueError, TypeError), match=words):
                    call(obs)
        renamed = Stairs(spaces.Dict(col=GRID["col"], Row=GRID["row"]))
        with pytest.raises(ValueError, match="'Row'"):
            agent.partial_fit(log_of({"col": 0, "Row": 2}))
        with pytest.raises(ValueError, match="'Row'"):
            agent.learn(renamed, 1)
        with pytest.raises(ValueError, match="'Row'"):
            fv.evaluate(agent, renamed)
        assert agent.steps == steps


def test_predictors_and_evaluators_keep_their_keys_too():
    table, misspelt = fv.OneHot([4, 4]), {"col": 0, "Row": 2}
    evaluator = after(blank(fv.LSTDQ, policy=lambda obs: 0), "update", GOOD, 0, 1, GOOD)
    calls = [
        fv.TD(table).fit(log_of(GOOD)).predict,
        after(fv.TD(table), "begin", GOOD).predict,
        fv.ValueRegression(table).fit([GOOD], [1]).predict,
        lambda obs: evaluator.update(obs, 0, 1, obs),
        lambda obs: log_of(GOOD, obs),
        lambda obs: fv.Transitions(obs=[GOOD], reward=[0], next_obs=[obs]),
        lambda obs: table([GOOD, obs]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="'Row'"):
            call(misspelt)


def test_a_refused_dict_sets_no_keys_and_a_new_fit_replaces_them():
    agent = blank()
    with pytest.raises(ValueError, match=r"is 9; .*\['row'\]"):
        agent.begin({"col": 0, "row": 9})
    assert agent.obs_layout is None
    agent.fit(log_of(GOOD)).fit(log_of({"x": 0, "y": 1}))
    assert agent.obs_layout == {"x": 1, "y": 1}
    agent.obs_layout = None
    assert_array_equal(agent.q_values({"a": 0, "b": 1}), agent.q_values([0, 1]))


def test_a_fault_deep_inside_is_named_by_its_path():
    model = fv.TD(fv.DenseInput(4))
    model.begin(({"units": [{"x": 1, "y": 2}], "hp": 3}, 4))
    with pytest.raises(ValueError, match=r"obs\[0\]\['units'\]\[0\] has the unknown key 'Y'"):
        model.predict(({"units": [{"x": 1, "Y": 2}], "hp": 3}, 4))
    space = spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.Discrete(4)])
    agent = fv.QLearning.for_env(Stairs(space, lambda floor: (np.ones(2), floor)))
    with pytest.raises(ValueError, match=r"obs\[0\] has 1 number; expected 2"):
        agent.act((3, np.ones(2)))
    assert agent.act(((np.ones(2), 3),) * 2).shape == (2,)


def test_keys_of_any_type_and_dicts_of_any_class_survive_a_file(tmp_path):
    side = enum.IntEnum("Side", {"LEFT": 2, "RIGHT": 10})
    model = fv.TD(fv.DenseInput(2))
    model.begin({10: 0, 2: 0})
    model.weights = [1, 100]
    model.save(tmp_path / "model.vfa")
    loaded = fv.load(tmp_path / "model.vfa")
    for obs in {10: 1, 2: 3}, OrderedDict({side.RIGHT: 1, side.LEFT: 3}), {np.int8(2): 3, 10: 1}:
        assert loaded.predict(obs) == 103
    with pytest.raises(ValueError, match="lacks the key '10'"):
        loaded.predict(defaultdict(int, {2: 3, 1: 1}))


LABELLED = {
    "mapping": MappingProxyType,
    "named tuple": lambda obs: namedtuple("Place", obs)(**obs),
    "series": pd.Series,
    "list of series": lambda obs: [pd.Series(obs)],
    "pandas frame": lambda obs: pd.DataFrame([obs]),
    "polars frame": lambda obs: pytest.importorskip("polars").DataFrame([obs]),
    "arrow table": lambda obs: pytest.importorskip("pyarrow").Table.from_pylist([obs]),
}


@pytest.mark.parametrize("form", LABELLED.values(), ids=LABELLED)
def test_labels_are_matched_with_the_keys(form):
    agent = blank(fv.LSPI).fit(log_of(GOOD))
    for call in agent.q_values, agent.supported:
        assert_array_equal(np.ravel(call(form(GOOD))), call(GOOD))
        assert call(GOOD).any()
        with pytest.raises(ValueError, match="unknown key 'Row'"):
            call(form({"col": 0, "Row": 2}))


def test_a_series_is_read_by_label_only_where_it_has_labels_and_stands_for_a_dict():
    env = Stairs(spaces.Dict(at=GRID), lambda floor: {"at": pd.Series({"row": 2, "col": 0})})
    assert fv.collect(env, steps=1).obs.tolist() == [[0, 2]]
    agent = blank(fv.LSPI).fit(log_of(GOOD))
    for unlabelled in pd.Series([0, 2]), pd.DataFrame([[0, 2]]):
        assert_array_equal(agent.q_values(unlabelled).ravel(), agent.q_values(GOOD))


def test_columns_in_another_order_than_the_keys_are_refused():
    agent = blank()
    agent.obs_names = ["row", "col"]
    for call in agent.learn, lambda env, steps: fv.collect(env, steps=steps, policy=agent):
        with pytest.raises(ValueError, match=r"in the order \['col', 'row'\]"):
            call(Stairs(), 5)
    for agent.obs_names in ["col", "row"], ["y", "x"]:
        assert agent.learn(Stairs(), 5).total_steps


def test_more_rows_must_have_their_columns_in_the_order_of_the_keys():
    def log_with(*columns):
        obs = pd.DataFrame([GOOD], columns=columns)
        return fv.Transitions(obs=obs, action=[0], reward=[1], next_obs=obs)

    keyed, swapped = log_of(GOOD), log_with("row", "col")
    for first, second in (keyed, swapped), (swapped, keyed):
        model, other = blank(fv.LSTDQ).fit(first), blank(fv.LSTDQ).fit(second)
        for call, more in (model.partial_fit, second), (model.merge, other):
            with pytest.raises(ValueError, match=r"in the order \['col', 'row'\]"):
                call(more)
        assert model.steps == 1
    assert blank().fit(keyed).partial_fit(log_with("col", "row")).partial_fit(keyed).steps == 3
    # A new fit keeps the keys, but from then on the table's order holds.
    assert blank().fit(keyed).fit(swapped).partial_fit(swapped).obs_names == ["row", "col"]


def test_a_series_inside_a_dict_is_read_as_its_numbers():
    env = Stairs(PAIR, lambda floor: {"floor": floor, "load": pd.Series([0.5, 0.1])})
    assert fv.collect(env, steps=1).obs.tolist() == [[0, 0.5, 0.1]]
    agent = fv.QLearning.for_env(env, seed=0)
    agent.learn(env, 4_000)
    assert fv.evaluate(agent, env, episodes=2, seed=0).mean == 3


def test_a_text_part_is_named_with_the_wrapper_that_drops_it():
    space = spaces.Dict(floor=spaces.Discrete(4), errand=spaces.Text(9))
    env = Stairs(space, lambda floor: {"floor": floor, "errand": "climb"})
    attempts = [fv.QLearning.for_env, fv.DQN.for_env, lambda env: fv.collect(env, steps=1)]
    for attempt in [*attempts, lambda env: blank().learn(env, 1)]:
        with pytest.raises(ValueError, match=r"'errand'.*FilterObservation\(env, \['floor'\]\)"):
            attempt(env)
    filtered = gymnasium.wrappers.FilterObservation(env, ["floor"])
    assert fv.QLearning.for_env(filtered).learn(filtered, 5).total_steps == 5


MISFITS = {
    r"obs\[0\] is 0.25, and Box\(0, 255": (
        spaces.Box(0, 255, (2,), np.uint8),
        lambda floor: np.array([floor / 4, 1]),
    ),
    r"\(0, 0\) does not have the shape \(\)": (spaces.Discrete(16), lambda floor: (floor, 0)),
    r"obs is 0.5, and Discrete\(4\)": (spaces.Discrete(4), lambda floor: min(floor, 0.5)),
    r"obs\['row'\] is -1": (GRID, lambda floor: {"col": 0, "row": -min(floor, 1)}),
    "unknown key 'Row'": (GRID, lambda floor: {"col": 0, "Row": floor}),
    r"obs\['load'\]\[1\] is nan": (PAIR, lambda floor: {"floor": floor, "load": [0, np.nan]}),
}


class OwnValues(fv.QLearning):
    def q_values(self, obs):
        return super().q_values(obs)


@pytest.mark.parametrize("kind", [fv.QLearning, fv.LSPI, fv.DQN, OwnValues])
@pytest.mark.parametrize("words", MISFITS)
def test_an_observation_outside_its_space_is_blamed_on_the_space(words, kind):
    if "255" in words and kind is not fv.DQN:
        return  # Tiles take fractions.
    env = Stairs(*MISFITS[words])
    with pytest.raises(ValueError, match=words) as refusal:
        kind.for_env(env, seed=0).learn(env, 500)
    assert "observation space" in str(refusal.value)
    assert "obs_dtype" not in str(refusal.value)


def test_collect_does_not_round_a_fraction_into_a_discrete_space():
    with pytest.raises(ValueError, match=r"observation space: obs is 0\.5"):
        fv.collect(Stairs(spaces.Discrete(4), lambda floor: 0.5), steps=3)


def test_features_that_are_too_small_for_the_space_are_still_blamed():
    with pytest.raises(ValueError, match=r"expected an integer from 0 to 1 \(in the part \['row"):
        fv.QLearning(fv.OneHot([4, 2]), 2, seed=0).learn(Stairs(), 500)


def test_least_squares_tiles_give_each_label_of_a_space_its_own_cells():
    space = spaces.Dict(floor=spaces.Discrete(30, start=-5), load=spaces.Box(0, 1))
    env = Stairs(space, lambda floor: {"floor": floor, "load": [floor / 3]})
    active = fv.LSPI.for_env(env, seed=0).features.indices([[n, 0.5] for n in range(-5, 25)])
    assert len(np.unique(active)) == active.size


@pytest.mark.parametrize("kind", AGENTS)
def test_misnumbered_actions_get_their_remedy(kind):
    def fit(actions, **settings):
        zeros = np.zeros(len(actions), int)
        data = fv.Transitions(obs=zeros, action=actions, reward=zeros, next_obs=zeros)
        settings |= {"policy": lambda obs: actions[0]} if kind is fv.LSTDQ else {}
        return build(kind, fv.OneHot(1), **settings).partial_fit(data)

    remedies = {
        "action_start=1$": [1, 2, 3],
        "action_start=-1$": [0, -1],
        "n_actions=4$": [0, 1, 2, 3],
        "n_actions=4 and action_start=1$": [4, 1, 2, 3],
        "with gaps, .*action_names=": [50, 0, -50],
    }
    for words, actions in remedies.items():
        with pytest.raises(ValueError, match=words):
            fit(actions)
    assert fit([1, 2, 3], action_start=1).steps == 3
    with pytest.raises(ValueError, match="action_start"):
        build(kind, fv.OneHot(1)).update(0, 3, 0, 0)
