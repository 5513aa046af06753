"""What every public class promises. A new class joins by being exported."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from own_rules import Expected
from streams import AGENT_KINDS, KINDS, N_ACTIONS, as_transitions, random_rows, stacked


def exported(base):
    classes = [getattr(fv, name) for name in fv.__all__]
    return [c for c in classes if isinstance(c, type) and issubclass(c, base) and c is not base]


LEARNERS = exported(fv.Predictor) + exported(fv.Agent)
NETWORKS = [fv.DQN, fv.PQN, fv.StreamQ, fv.NeuralTD]
LINEAR = [kind for kind in LEARNERS if kind not in NETWORKS]
each_learner = pytest.mark.parametrize("kind", LEARNERS)
each_map = pytest.mark.parametrize(("features", "draw"), AGENT_KINDS.values(), ids=AGENT_KINDS)


def build(kind, features, **settings):
    wanted = {"lam": 0.9, "seed": 0, "epsilon": fv.Anneal(0.9, 0.2, 80)}
    wanted |= {"hidden": [8], "learning_starts": 10, "batch_size": 8, "buffer_size": 70}
    wanted |= {"target_update_interval": 7, "prioritized": True, "n_envs": 3, "n_steps": 7}
    wanted |= {"rule": Expected()}
    takes = inspect.signature(kind).parameters
    settings = {name: value for name, value in wanted.items() if name in takes} | settings
    return kind(features, *[N_ACTIONS] * issubclass(kind, fv.Agent), **settings)


def skip_unless_it_takes(kind, features):
    if kind in NETWORKS and isinstance(features, fv.SparseInput):
        pytest.skip("a network takes bounded features")


def values(learner, obs):
    return learner.q_values(obs) if isinstance(learner, fv.Agent) else learner.predict(obs)


def update(learner, obs, reward, next_obs, *flags, action=0, **options):
    return learner.update(
        obs, *[action] * isinstance(learner, fv.Agent), reward, next_obs, *flags, **options
    )


def stream(learner, rows, ended=True):
    """Everything that `begin` and `step` return over the rows."""
    results = []
    for row in rows:
        if ended:
            results.append(learner.begin(row.obs))
        results.append(learner.step(row.next_obs, row.reward, row.terminated, row.truncated))
        ended = row.ends
    return results


def with_code(loaded):
    """A file holds no code, so a loaded learner has to be given its rule again."""
    if isinstance(loaded, fv.RuleAgent | fv.RulePredictor):
        loaded.rule = Expected()
    return loaded


def through_file(thing, folder, data=None):
    thing.save(folder / "thing.vfa", data=data)
    return with_code(fv.load(folder / "thing.vfa"))


COPIERS = {
    "file": through_file,
    "pickle": lambda thing, _: pickle.loads(pickle.dumps(thing)),
    "deepcopy": lambda thing, _: copy.deepcopy(thing),
}
each_copier = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)


def test_every_feature_map_is_under_contract():
    covered = {type(features) for features, _ in AGENT_KINDS.values()} | {fv.Bias}
    covered.add(fv.FunctionFeatures)  # no file can hold it, so test_function_features.py has it
    assert covered == set(exported(fv.Features))


@each_map
@each_copier
def test_a_copied_map_is_the_same_map(rng, tmp_path, features, draw, copier):
    twin, obs = copier(features, tmp_path), draw(rng)
    assert repr(twin) == repr(features)
    assert repr(twin).startswith(type(features).__name__)
    assert_array_equal(twin(obs), features(obs))


@each_map
def test_a_batch_is_its_rows(rng, features, draw):
    observations = [draw(rng) for _ in range(5)]
    batch = features(stacked(observations))
    assert batch.shape[-1] == features.n_features
    assert_array_equal(batch, [features.features(obs) for obs in observations])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.float16),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(bool),
        lambda a: a.astype(object),
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: np.frombuffer(b"." + a.tobytes(), offset=1).reshape(a.shape),
    ],
)
def test_any_real_type_and_layout_is_read(convert):
    features, obs = fv.DenseInput(2), np.array([[1.0, 0], [0, 1], [1, 1]])
    assert_array_equal(features(convert(obs)), obs)
    assert_array_equal(features(convert(obs[0])), obs[0])
    assert features(obs[:0]).shape == (0, 2)


@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("feature_kind", AGENT_KINDS)
def test_values_are_linear_in_the_weights_one_or_many(rng, kind, feature_kind):
    features, draw = AGENT_KINDS[feature_kind]
    if feature_kind not in KINDS and not issubclass(kind, fv.Agent):
        with pytest.raises(ValueError, match="ActionInput"):
            build(kind, features)
        return
    learner, observations = build(kind, features), [draw(rng) for _ in range(6)]
    assert not learner.weights.any()
    weights = rng.normal(size=learner.weights.shape)
    learner.weights = weights
    with pytest.raises(ValueError, match="read-only"):
        learner.weights[:] = 0
    expected = features(stacked(observations)) @ weights
    assert_allclose(values(learner, stacked(observations)), expected)
    assert_allclose([values(learner, obs) for obs in observations], expected)


@each_learner
@each_copier
@pytest.mark.parametrize("feature_kind", ["tiles", "one-hot", "fourier", "signed"])
def test_a_copy_resumes_bit_for_bit_mid_episode(rng, tmp_path, kind, feature_kind, copier):
    features, draw = KINDS[feature_kind]
    skip_unless_it_takes(kind, features)
    rows = random_rows(draw, rng, 200)
    rows[49].terminated = rows[49].truncated = False
    whole, first = build(kind, features), build(kind, features)
    expected = stream(whole, rows)
    results = stream(first, rows[:50])
    resumed = copier(first, tmp_path)
    assert (type(resumed), repr(resumed), resumed.steps) == (kind, repr(first), 50)
    assert results + stream(resumed, rows[50:], ended=False) == expected
    assert_array_equal(resumed.weights, whole.weights)
    assert first.steps == 50


@each_learner
@pytest.mark.parametrize("feature_kind", ["tiles", "fourier"])
def test_chunks_equal_the_whole_and_fit_forgets(rng, tmp_path, kind, feature_kind):
    features, draw = KINDS[feature_kind]
    data = as_transitions(random_rows(draw, rng, 300))
    whole, chunked = build(kind, features).partial_fit(data), build(kind, features)
    for start in range(0, 300, 37):
        chunked = through_file(chunked.partial_fit(data[start : start + 37]), tmp_path, True)
    assert_allclose(chunked.weights, whole.weights, atol=1e-9)
    brief = {"updates": 400} if kind is fv.DQN else {}
    assert_array_equal(
        chunked.fit(data, **brief).weights, build(kind, features).fit(data, **brief).weights
    )


@pytest.mark.parametrize("kind", exported(fv.Agent))
def test_the_seed_fixes_everything_and_no_global_generator_moves(rng, kind):
    features, draw = KINDS["tiles"]
    rows, before = random_rows(draw, rng, 100), pickle.dumps(np.random.get_state())  # noqa: NPY002
    runs = [stream(build(kind, features, seed=seed), rows) for seed in (1, 1, 2, None, None)]
    assert runs[0] == runs[1] != runs[2]
    assert runs[3] != runs[4]
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def bad_calls(learner, good):
    bad_observations = [
        [0.5],
        [[0.5] * 3],
        [0.5, np.nan],
        [np.inf, 0],
        "ab",
        [1j, 0],
        [None, 0],
        {"a": 1},
        [[1], [1, 2]],
    ]
    bad_observations.append(np.ma.array([0.5, 0.5], mask=[True, False]))
    for obs in bad_observations:
        yield lambda obs=obs: values(learner, obs)
        yield lambda obs=obs: learner.begin(obs)
        yield lambda obs=obs: learner.step(obs, 0, False, False)
        yield lambda obs=obs: update(learner, obs, 0, good)
        yield lambda obs=obs: update(learner, good, 0, obs)
    for reward in (np.nan, np.inf, 1e300, 10**400, "1", None, [1, 2], np.ones(2), 1j):
        yield lambda reward=reward: learner.step(good, reward, False, False)
        yield lambda reward=reward: update(learner, good, reward, good)
    for flag in (2, "False", None, {}):
        yield lambda flag=flag: learner.step(good, 0, flag, False)
    yield lambda: learner.step([good, good], 0, False, False)
    yield lambda: learner.step(good)
    yield lambda: learner.step(good, 0, reward=0)
    yield lambda: learner.step(good, 0, done=True)
    yield lambda: update(learner, good, 0, good, False, False, 1)
    yield lambda: update(learner, good, 0, good, discount=1.5)
    yield lambda: setattr(learner, "weights", np.ones(3))
    yield lambda: setattr(learner, "weights", learner.weights * np.nan)
    yield lambda: learner.fit({"obs": [good]})
    late_fault = fv.Transitions(
        obs=[good] * 3, action=[0] * 3, reward=[1, 1, 1e99], next_obs=[good] * 3
    )
    yield lambda: learner.fit(late_fault)
    yield lambda: learner.partial_fit(late_fault)
    if not isinstance(learner, fv.Agent):
        yield lambda: update(learner, good, 0, good, rho=-1)
        return
    for action in (-1, N_ACTIONS, 0.5, 2**70, None):
        yield lambda action=action: update(learner, good, 0, good, action=action)
    for mask in ([0, 0, 0], [1, 1], [0, 1, 2], np.array([0, 1, 2], np.int8)):
        yield lambda mask=mask: learner.step(good, 0, False, False, mask)
        yield lambda mask=mask: learner.begin(good, mask)
        yield lambda mask=mask: learner.act([good, good], mask=mask)
    yield lambda: learner.act([good, [0, np.nan]])
    yield lambda: update(learner, good, 0, good, next_action=0, next_mask=[0, 1, 1])
    yield lambda: learner.learn("MountainCar-v0", -1)


@each_learner
@pytest.mark.parametrize("feature_kind", ["tiles", "fourier"])
def test_bad_input_is_refused_and_reading_changes_nothing(rng, kind, feature_kind):
    features, draw = KINDS[feature_kind]
    rows = random_rows(draw, rng, 60, end_chance=0)
    learner, undisturbed = build(kind, features), build(kind, features)
    assert stream(learner, rows[:30]) == stream(undisturbed, rows[:30])
    for call in bad_calls(learner, [0.5, 0.5]):
        with pytest.raises((ValueError, TypeError)):
            call()
    assert np.isfinite(learner.weights).all()
    assert np.isfinite(values(learner, rows[0].obs)).all()
    assert stream(learner, rows[30:], False) == stream(undisturbed, rows[30:], False)
    assert_array_equal(learner.weights, undisturbed.weights)


@each_learner
@pytest.mark.parametrize(
    ("features", "good", "bad"), [(fv.OneHot(3), 0, 3), (fv.SparseInput(3), [0], [-1])]
)
def test_an_index_out_of_range_is_refused(kind, features, good, bad):
    skip_unless_it_takes(kind, features)
    learner = build(kind, features)
    before = learner.weights
    with pytest.raises(ValueError, match="0 to 2"):
        update(learner, good, 1, bad)
    with pytest.raises(ValueError, match=r"row 1: .*0 to 2"):
        learner.fit(
            fv.Transitions(obs=[good, good], action=[0, 0], reward=[1, 1], next_obs=[good, bad])
        )
    assert_array_equal(learner.weights, before)


@each_learner
def test_bad_settings_are_named(kind):
    bad = {
        "gamma": [1.5, np.nan, "high"],
        "lam": [-0.1],
        "alpha": [-1, np.inf, lambda t: 1, fv.Anneal(1, -1, 5)],
        "epsilon": [2, "high"] + [None] * (kind not in (fv.LSPI, fv.FittedQ)),
        "trace": ["spanish"],
        "seed": [-1, 0.5],
        "ridge": [-1, np.nan],
        "solver": ["magic"],
        "max_iterations": [0],
        "policy": [3],
        "n": [0, 1.5],
        "beta": [-1, "high"],
        "regularization": [-1],
        "rank": [-1, 10**9],
        "temperature": [0],
        "eta": [2],
        "meta_step": [-1],
        "bound": [0],
        "decay": [0, 2],
        "cutoff": [-1],
        "min_alpha": [0, 5],
        "n_outputs": [0, 10**9, "many"],
        "labels": [[1], [[0, 0, 2]]],
        "hidden": [[0], [[4]], "wide", [10**7]],
        "convolutions": [[3], [[4, 3, 1]], "wide"],
        "layer_norm": [2, "some"],
        "n_envs": [0, 10**6],
        "n_steps": [0, 2**60],
        "epochs": [0],
        "network": [3, "dense"],
        "learning_rate": [-1, np.nan],
        "batch_size": [0, 2**60],
        "buffer_size": [0],
        "learning_starts": [-1],
        "train_freq": [0, 0.5],
        "gradient_steps": [-2],
        "target_update_interval": [0],
        "n_step": [0, 10**6],
        "loss": ["absolute"],
        "double": [2],
        "max_grad_norm": [0, np.nan],
        "averaging": [0],
        "obs_dtype": ["text", complex],
        "frame_stack": [0, 3],
        "device": ["cuda"],
    }
    for name in bad.keys() & inspect.signature(kind).parameters.keys():
        for value in bad[name]:
            with pytest.raises((ValueError, TypeError), match=name):
                build(kind, fv.OneHot(2), **{name: value})
    with pytest.raises(TypeError, match=r"features|obs_shape"):
        build(kind, "tiles")


@each_learner
def test_a_step_needs_an_open_episode(kind):
    learner = build(kind, fv.OneHot(2))
    learner.begin(0)
    learner.step(1, 0, True, False)
    with pytest.raises(ValueError, match="call begin"):
        learner.step(1, 0, False, False)


@each_learner
def test_an_object_that_was_never_initialised_is_refused(kind):
    with pytest.raises(TypeError, match="__init__"):
        kind.__new__(kind).step(0, 0)


def test_weights_beyond_memory_are_refused_at_once():
    with pytest.raises(ValueError, match="limit"):
        fv.Sarsa(fv.SparseInput(2**31 - 1), 1000)
