"""No call from a user's rule does harm, and its mistakes are named."""

import copy
import ctypes
import threading

import numpy as np
import pytest
from numba import cfunc
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa import rules
from own_rules import Traced, doing, doing_in_c

pytestmark = pytest.mark.once

BAD_CALLS = {
    "an action as x": (lambda t: ("value", t.action), ValueError),
    "x past the actions": (lambda t: ("add", t.x + 2 * t.n_actions, 1), ValueError),
    "a negative x": (lambda t: ("add_trace", -(2**63), 1), ValueError),
    "an action past the last": (lambda t: ("with_action", t.x, t.n_actions), ValueError),
    "a negative action": (lambda t: ("next_probability", -1), ValueError),
    "a negative decay": (lambda t: ("decay", -1), ValueError),
    "a decay of nan": (lambda t: ("decay", np.nan), fv.DivergenceError),
    "an infinite step": (lambda t: ("step", np.inf), fv.DivergenceError),
    "a huge trace": (lambda t: ("replace_trace", t.x, 1e300), fv.DivergenceError),
}


@pytest.mark.parametrize(("call", "error"), BAD_CALLS.values(), ids=BAD_CALLS)
@pytest.mark.parametrize("features", [fv.OneHot(2), fv.Fourier(0, 1, order=2)])
def test_a_bad_call_raises_and_changes_nothing(call, error, features):
    def in_python(t, weights):
        name, *arguments = call(t)
        getattr(weights, name)(*arguments)

    def in_c(t, weights):
        name, *arguments = call(t)
        getattr(rules, name)(weights, *arguments)
        rules.add(weights, t.x, 1)

    for rule in (doing(in_python), doing_in_c(in_c)):
        agent = fv.RuleAgent(features, 2, rule=rule)
        with pytest.raises(error):
            agent.update(0, 1, 1.0, 1)
        assert not agent.weights.any()


def test_the_weights_cannot_be_reached_from_outside_the_update():
    def keep(t, weights):
        kept.extend([t, weights])
        thread = threading.Thread(target=rules.add, args=(1, t.x, 5.0))
        thread.start()
        thread.join()

    kept = []
    predictor = fv.RulePredictor(fv.OneHot(1), rule=doing(keep))
    predictor.update(0, 1.0, 0)
    with pytest.raises(RuntimeError, match="only while update is running"):
        kept[1].add(kept[0].x, 1)
    rules.add(1, kept[0].x, 1)
    assert not predictor.weights.any()

    for handle in (None, 0xDEAD, rules.secondary(2)):
        rule = doing_in_c(lambda t, weights, handle=handle: rules.step(handle, 1))
        with pytest.raises(ValueError, match="first argument"):
            fv.RulePredictor(fv.OneHot(1), rule=rule).update(0, 1.0, 0)

    predictor = fv.RulePredictor(fv.OneHot(1), rule=doing(lambda *_: predictor.update(0, 0, 0)))
    with pytest.raises(RuntimeError, match="busy"):
        predictor.update(0, 1.0, 0)


@pytest.mark.parametrize("features", [fv.OneHot(3), fv.SparseInput(3), fv.Fourier(0, 2, order=2)])
def test_any_sequence_of_calls_matches_dense_arrays(rng, features):
    w, z = np.zeros(3), np.zeros(3)

    def shuffle(t, weights):
        x = np.bincount(*weights.features(t.x), minlength=3)
        for _ in range(5):
            amount, factor = rng.normal(), rng.choice([0, 1e-320, 1e-150, 1e-3, 0.9, 1, 2])
            match rng.integers(4):
                case 0:
                    weights.decay(factor)
                    z[:] *= factor
                case 1:
                    weights.add_trace(t.x, amount * 1e-4)
                    z[:] += amount * 1e-4 * x
                case 2:
                    weights.step(amount)
                    w[:] += amount * z
                case 3:
                    weights.add(t.x, amount)
                    w[:] += amount * x
        assert weights.trace_dot(t.x) == pytest.approx(z @ x, abs=1e-12)

    predictor, states = fv.RulePredictor(features, rule=doing(shuffle)), rng.integers(3, size=400)
    predictor.partial_fit(fv.Transitions(obs=states[:-1], next_obs=states[1:], reward=states[1:]))
    assert_allclose(predictor.weights, w, atol=1e-9)
    assert_array_equal(copy.deepcopy(predictor).weights, predictor.weights)


def test_a_rule_that_diverges_is_stopped_with_finite_weights():
    predictor = fv.RulePredictor(fv.DenseInput(1), rule=Traced(), alpha=1, gamma=1)
    ones = np.ones((1_000, 1))
    with pytest.raises(fv.DivergenceError):
        predictor.fit(fv.Transitions(obs=ones, reward=ones, next_obs=3 * ones))
    assert np.isfinite(predictor.weights).all()


def test_mistakes_in_a_rule_are_named():
    def make(**members):
        return fv.RuleAgent(fv.OneHot(1), 2, rule=type("Mine", (fv.Rule,), members)())

    with pytest.raises(TypeError, match="got the class Traced"):
        fv.RuleAgent(fv.OneHot(1), 2, rule=Traced)
    with pytest.raises(TypeError, match="Mine must define update"):
        make()
    with pytest.raises(ValueError, match="target must be one of"):
        make(update=Traced.update, target="max")
    with pytest.raises(TypeError, match="has the types"):
        make(update=ctypes.CFUNCTYPE(None, ctypes.c_double)(print))
    with pytest.raises(TypeError, match="has the types"):
        make(update=cfunc("void(float64)")(lambda x: None))
    with pytest.raises(TypeError, match="the TD error that update returns"):
        make(update=lambda *_: None).update(0, 0, 0, 0)
    with pytest.raises(TypeError, match=r"numba\.cfunc"):
        make(update=lambda t, weights, state, error: None)
    with pytest.raises(fv.DivergenceError, match="nan"):
        make(update=lambda *_: np.nan).update(0, 0, 0, 0)
    with pytest.raises(ZeroDivisionError):
        make(update=lambda *_: 1 / 0).learn(fv.FiniteMDP([[[1], [1]]], [[0, 0]]), 5)
    with pytest.raises(ValueError, match="target is 'sampled', but this learner's is 'greatest'"):
        make(update=Traced.update, target="greatest").rule = Traced()
