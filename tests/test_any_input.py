"""Any argument to any public call gives finite results, or is refused and changes nothing.

The calls are found by introspection, and their good arguments by name in `call_specimens`.
"""

import copy
import dataclasses
import functools
import inspect
import io
import pickle
import reprlib
import zlib
from contextlib import suppress

import gymnasium
import numpy as np
import pytest
from scipy import sparse

import fastvfa as fv
from call_specimens import specimens
from children import EFFORT, assert_all_pass, is_finite, needs_linux
from test_contract import LEARNERS

pytestmark = [pytest.mark.once, needs_linux]

# Beyond any machine, so that no case is a valid request for much memory. As an int32 it is 1.
HUGE = 2**40 + 1
(LOOP := []).append(LOOP)
NUMBERS = [-1, 0, 1, 2, 7, 0.5, 1e-320, np.nan, np.inf, -np.inf, 1e39, -1e300, 1.7e308]
NUMBERS += [HUGE, 2**62, 2**63 - 1, -(2**63), 2**64, 10**400]
VALUES = [*NUMBERS, None, True, 1j, "", "text", b"ab", [], (), {}, [[]], [None], [[1], [1, 2]]]
VALUES += [{"a": 1}, LOOP, Ellipsis, id, slice(None, None, -1), [HUGE], [2**32] * 2, ([0], [])]
VALUES += [np.zeros((0, 2)), np.zeros((3, 0)), np.zeros((1,) * 32)]
VALUES += [fv.Anneal(1e308, -1e308, 2), fv.Decay(1e30, 0, 1), fv.Bias(), fv.Softmax(1e-30)]


def poisoned(array, value):
    array = array.astype(np.result_type(array, np.asarray(value)))
    array.flat[-1:] = value
    return array


def broken_csr(array, part, value):
    matrix = sparse.csr_matrix(np.ones((len(np.atleast_2d(array)), 12)))
    getattr(matrix, part)[1] = value
    return matrix


DTYPES = [bool, "i1", "u1", ">i4", "u8", "f2", "f4", ">f8", np.longdouble, complex, object, str]
CHANGES = {f"as {np.dtype(t)}": lambda a, t=t: a.astype(t) for t in [*DTYPES, "m8[s]"]}
CHANGES |= {f"with {n!r:.9}": functools.partial(poisoned, value=n) for n in NUMBERS}
CHANGES |= {
    "reversed": np.flip,
    "transposed": np.transpose,
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "masked": lambda a: np.ma.array(a, mask=True),
    "no rows": lambda a: np.atleast_1d(a)[:0],
    "a row less": lambda a: np.atleast_1d(a)[1:],
    "twice as wide": lambda a: np.tile(a, 2),
    "a last axis": lambda a: a[..., None],
    "a batch": lambda a: np.broadcast_to(a, (3, *a.shape)),
    "a pair": lambda a: (a, a),
    "csr with nan": lambda a: broken_csr(a, "data", np.nan),
}
CHANGES |= {reprlib.repr(value): lambda _, value=value: value for value in VALUES}

# SciPy itself is not safe on these, so they go only where our own reader takes a matrix.
BROKEN_MATRICES = {
    "csr past its width": lambda a: broken_csr(a, "indices", 10**9),
    "csr past its end": lambda a: broken_csr(a, "indptr", 10**9),
}

# Views, which take no memory until something copies them.
HUGE_VIEWS = {
    "a huge batch": lambda a: np.broadcast_to(a, (HUGE, *a.shape)),
    "huge rows": lambda a: np.broadcast_to(a[:1] if a.ndim else a, (HUGE, *a.shape[1:])),
}

# A large one of these is a valid request for long work.
WORK = {"steps", "episodes", "updates", "seeds", "final_episodes", "gradient_steps", "n_jobs"}
WORK |= {"epochs"}
SLOW = fv.fit_table, fv.predict_table, fv.improve, fv.estimate_value, fv.record_video
OBSERVED = {"obs", "next_obs", "data.obs", "data.next_obs"}
COLUMNS = [
    field.name
    for field in dataclasses.fields(fv.Transitions)
    if not field.name.endswith(("_names", "_encoding"))
]
LEFT_OUT = {
    *("Agent", "Predictor", "Features", "NativeEnv"),  # tested through their subclasses
    *("DivergenceError", "Evaluation", "History", "ReplayBatch", "SweepResult", "ValueEstimate"),
    *("TableFit", "Gain", "Difference", "Improvement"),
    "uniform",  # takes a C pointer
    "Rule",  # is called only by a learner
    "from_minari",  # takes only a data set
}


def public(module):
    names = getattr(module, "__all__", None) or [
        name for name, x in vars(module).items() if getattr(x, "__module__", 0) == module.__name__
    ]
    found = [getattr(module, name) for name in names if name[0] != "_" and name not in LEFT_OUT]
    return [x for x in found if callable(x)]


def members(kind):
    """The names of its methods and assignable properties, each with the class that defines it."""
    return {
        name: base
        for base in reversed(getattr(kind, "__mro__", ()))
        for name, member in vars(base).items()
        if base.__module__.startswith("fastvfa") and name not in LEFT_OUT
        if name.islower() and (name[0] != "_" or name in ("__call__", "__getitem__"))
        if inspect.isroutine(getattr(kind, name)) or getattr(member, "fset", None)
        if not isinstance(member, fv.saving.Setting)
    }


def prepared(kind, thing, name, good):
    """The member `name` of `thing`, or `kind` itself for None, and good arguments for it."""
    if name and isinstance(getattr(kind, name), property):
        return lambda value: setattr(thing, name, value), {"value": getattr(thing, name)}
    call, good = getattr(thing, name) if name else kind, good | good.get(f"for {name}", {})
    if kind is fv.Concat and not name:
        return lambda part: kind(fv.Bias(), part), {"part": thing}
    takes = inspect.signature(call).parameters.values()
    if any(p.kind is p.VAR_POSITIONAL for p in takes):  # passed on to the class above
        takes = [*inspect.signature(getattr(fv.Agent, name)).parameters.values()][1:]
    named = [p for p in takes if p.kind is not p.VAR_KEYWORD]
    arguments = {p.name: good.get(p.name, p.default) for p in named}
    assert all(x is not inspect.Parameter.empty for x in arguments.values()), (name, arguments)
    return call, arguments if name else arguments | getattr(thing, "_settings", {})


def state_of(thing):
    pickler = pickle.Pickler(file := io.BytesIO())
    pickler.fast = True  # so that equal values give equal bytes
    pickler.dump(thing._state() if isinstance(thing, fv.envs.CompiledEnv) else thing)
    return file.getvalue()


def use(thing, good, sound=True):
    """Odd settings may make it refuse the good arguments, but no worse.

    Unless it is `sound`, it holds absurd numbers, and may return or keep ones that are not finite.
    """
    names = "step update add sample end_episode learn partial_fit __call__ predict act"
    for name in [n for n in f"{names} q_values transform reset".split() if hasattr(thing, n)]:
        with suppress(ValueError, fv.DivergenceError):
            call, arguments = prepared(type(thing), thing, name, good)
            assert is_finite(call(**arguments)) or not sound, f"then {name} is not finite"
    with suppress(ValueError, fv.DivergenceError):  # absurd rows may have no solution
        weights = getattr(thing, "weights", None)
        assert is_finite(weights) or not sound, "then the weights are not finite"
    with suppress(*[ValueError] * (not sound)):
        repr(copy.deepcopy(thing))


def is_numbers(value):
    if not isinstance(value, float | int | list | tuple | np.ndarray | np.number):
        return False
    with suppress(ValueError):
        return np.size(value) > 0 and np.asarray(value).dtype.kind in "biuf"
    return False


def changed(given, change):
    """What is not numbers has no shape or type to change, so the number 1 stands in for it."""
    numbers = np.asarray(given if is_numbers(given) else 1)
    return (CHANGES | BROKEN_MATRICES | HUGE_VIEWS)[change](numbers)


def with_column_changed(data, column, change):
    absent = {"next_action": data.action, "rho": np.ones(len(data)), "discount": np.ones(len(data))}
    return data._with(**{column: changed((vars(data) | absent)[column], change)})


def is_long_work(argument, value):
    with suppress(ValueError, TypeError):
        return argument in WORK and np.size(value) == 1 and np.any(np.asarray(value) > 1000)
    return False


def check(kind, thing, name, good, changes):
    thing = copy.deepcopy(thing) if name else thing
    call, arguments = prepared(kind, thing, name, good)
    for argument, change in changes.items():
        if argument.startswith("data."):
            with suppress(ValueError, TypeError):  # as the cases of Transitions itself check
                arguments["data"] = with_column_changed(good["data"], argument[5:], change)
        else:
            arguments[argument] = changed(arguments[argument], change)
    if any(is_long_work(*pair) for pair in arguments.items()):
        return
    refusals = ValueError, TypeError, *[IndexError] * (name == "__getitem__")
    paths = {"path", "source", "out", "table", "model", "log", "checkpoint"}
    refusals += (OSError,) * bool(paths & changes.keys())
    refusals += (gymnasium.error.Error,) * (name == "reset")  # as in any Gymnasium environment
    refusals += (OverflowError,) * ("X" in changes)  # from scikit-learn's own check
    before = name and state_of(thing)
    result = refusal = None
    try:
        result = call(**arguments)
    except refusals as error:
        refusal = error
    except fv.DivergenceError:  # which may come after some rows have been learned
        pass
    if refusal:
        assert str(refusal), f"{refusal!r} has no message"
        # A callback's own error comes after the episode that it was called for.
        learned = callable(arguments.get("callback"))
        # So does that of a function that a predictor follows, once an episode has begun.
        learned |= name == "learn" and callable(arguments.get("policy"))
        assert not name or learned or state_of(thing) == before, f"changed, then {refusal!r}"
        return
    # A run that diverged scores NaN, and next_obs may be anything where an episode terminates.
    assert kind in (fv.sweep, fv.Transitions) or is_finite(result), "the result is not finite"
    if name or isinstance(kind, type):
        use(thing if name else result, good)


def make_files():
    fv.Bias().save("good.vfa")
    with open("log.csv", "w") as file:
        file.write("x,a,r\n0,0,1\n1,1,0\n")


def cases(kinds, changes, numbers_only=False):
    """Each argument of each call in turn. Once its changes are used up, a second one joins it."""
    make_files()
    for kind in kinds:
        rng, found = np.random.default_rng(zlib.crc32(kind.__name__.encode())), [*specimens(kind)]
        for name in [None, *members(kind)]:
            arguments = prepared(kind, found[0][0], name, found[0][1])[1]
            names = [n for n, x in arguments.items() if not numbers_only or is_numbers(x)]
            names += [f"data.{column}" for column in COLUMNS if "data" in names]
            # Learners share most of their code, and files and estimates are slow.
            slow = name in ("from_table", "save") or kind in SLOW
            tries = 2 if kind in LEARNERS else 10 if slow else len(changes)
            for argument in names:
                pool = [*changes, *BROKEN_MATRICES] if argument in OBSERVED else [*changes]
                for at, change in enumerate(
                    np.resize(rng.permutation(pool), min(tries, len(pool)) * EFFORT)
                ):
                    which, chosen = rng.integers(len(found)), {argument: str(change)}
                    if at >= len(pool):
                        chosen.setdefault(str(rng.choice(names)), str(rng.choice([*changes])))
                    thing, good = found[which]
                    label = f"{kind.__name__}[{which}].{name or ''} {chosen}"
                    yield label, functools.partial(check, kind, thing, name, good, chosen)


PUBLIC = [*dict.fromkeys(x for m in (fv, fv.envs, fv.sklearn, fv.wrappers) for x in public(m))]
GROUPS = {
    "predictors": [kind for kind in LEARNERS if issubclass(kind, fv.Predictor)],
    "agents": [kind for kind in LEARNERS if issubclass(kind, fv.Agent)],
    "other classes": [kind for kind in PUBLIC if isinstance(kind, type) and kind not in LEARNERS],
    "functions": [kind for kind in PUBLIC if not isinstance(kind, type)],
}


def test_every_public_call_has_arguments_that_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_files()
    calls, worked, errors = set(), set(), {}
    for kind in PUBLIC:
        owners = {None: kind, **members(kind)}
        calls |= owners.items()
        for thing, good in specimens(kind):
            for name, owner in owners.items() - worked:
                call, arguments = prepared(kind, copy.deepcopy(thing), name, good)
                try:
                    call(**arguments)
                    worked.add((name, owner))
                except (ValueError, TypeError) as error:
                    errors[name, owner] = error
    assert not {call: errors.get(call) for call in calls - worked}


@pytest.mark.parametrize("group", GROUPS)
def test_any_argument_is_taken_or_refused_without_harm(tmp_path, group):
    assert_all_pass(cases, GROUPS[group], [*CHANGES], folder=tmp_path)


def test_an_array_beyond_memory_is_refused_before_it_is_copied(tmp_path):
    # scikit-learn reads an encoder's rows before we do.
    others = [kind for kind in PUBLIC if kind not in [*LEARNERS, *public(fv.sklearn)]]
    kinds = [fv.TD, fv.Sarsa, fv.DQN, *others]
    assert_all_pass(cases, kinds, [*HUGE_VIEWS], True, folder=tmp_path)


def test_a_fit_that_has_no_solution_leaves_the_earlier_one():
    """Such rows are too rare for the random cases to be sure of meeting."""
    learner = fv.LSTD(fv.OneHot(2), ridge=0, gamma=1)
    rows = {"obs": [0, 1], "reward": [1, 1], "next_obs": [1, 0]}
    learner.fit(fv.Transitions(**rows, terminated=[False, True]))
    with pytest.raises(ValueError, match="no single solution"):
        learner.fit(fv.Transitions(**rows))
    assert learner.weights.tolist() == [2, 1]
