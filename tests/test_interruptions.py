"""Kills, full disks, threads, re-entry and failing environments all leave an object usable."""

import copy
import functools
import itertools
import os
import pickle
import re
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv

import fastvfa as fv
from children import CHILDREN, EFFORT, assert_all_pass, is_finite, needs_linux
from fastvfa.envs import CompiledEnv
from streams import KINDS, as_transitions, point, random_rows
from test_contract import LEARNERS, build, update, values
from toy_envs import Corridor

pytestmark = [pytest.mark.once, needs_linux]


def save_with_little_room(path, room, killed):
    """Passing the limit raises SIGXFSZ, which puts the kill at a known byte."""
    die = lambda *_: os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
    signal.signal(signal.SIGXFSZ, die if killed else signal.SIG_IGN)
    learner = fv.load(path)
    learner.weights = -learner.weights
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    with pytest.raises(OSError, match="too large"):
        learner.save(path)


@pytest.mark.parametrize("killed", [True, False], ids=["killed", "full disk"])
@pytest.mark.parametrize("share", [0, 0.5, 0.9999])
def test_a_save_that_is_cut_off_leaves_the_old_file_whole(rng, tmp_path, share, killed):
    path, learner = tmp_path / "old.vfa", fv.TD(fv.OneHot(20_000), seed=0)
    learner.weights = rng.normal(size=20_000)
    learner.save(path)
    before = path.read_bytes()
    arguments = path, int(share * len(before)), killed
    (child := CHILDREN.Process(target=save_with_little_room, args=arguments)).start()
    child.join()
    assert child.exitcode == (-signal.SIGKILL if killed else 0)
    assert path.read_bytes() == before
    assert killed or list(tmp_path.iterdir()) == [path]
    learner.save(path)
    assert (fv.load(path).weights == learner.weights).all()


OBS, SPACE = [0.25, 0.5], Box(0, 1, (2,))
DATA = as_transitions(random_rows(point, np.random.default_rng(0), 20, 0.2))
DATA = DATA._with(action=DATA.action % 2, truncated=np.r_[DATA.truncated[:-1], True])
BUFFERS = [fv.ReplayBuffer, fv.PrioritizedReplayBuffer]
AGENTS = [kind for kind in LEARNERS if issubclass(kind, fv.Agent)]
MDP = functools.partial(fv.FiniteMDP, np.full((2, 3, 2), 0.5), np.eye(2, 3), observations=np.eye(2))


def made(kind):
    if kind in BUFFERS:
        thing = kind(100_000 * EFFORT, (2,), seed=0)
    elif kind is fv.ValueRegression:
        thing = kind(KINDS["tiles"][0], seed=0)
    else:
        thing = build(kind, KINDS["tiles"][0])
    calls_on(thing)["rows"][1](lambda x: x)
    return thing


def calls_on(thing):
    """By name: the steps that each adds, and the call. That passes one argument through `via`."""
    calls = {
        "save": (0, lambda via: thing.save("busy.vfa")),
        "deepcopy": (0, lambda via: copy.deepcopy(thing)),
    }
    if isinstance(thing, fv.ReplayBuffer):
        rest = DATA.action, DATA.reward, DATA.next_obs
        if isinstance(thing, fv.PrioritizedReplayBuffer):
            calls["priorities"] = 0, lambda via: thing.update_priorities([0], via([2.0]))
        return calls | {
            "add": (1, lambda via: thing.add(OBS, 0, via(1.0), OBS)),
            "rows": (len(DATA), lambda via: thing.extend(via(DATA.obs), *rest)),
            "sample": (0, lambda via: thing.sample(via(50))),
        }
    calls["values"] = 0, lambda via: values(thing, via(DATA.obs))
    calls["weights"] = 0, lambda via: setattr(thing, "weights", via(thing.weights))
    if isinstance(thing, fv.ValueRegression):
        return calls | {"rows": (len(DATA), lambda via: thing.partial_fit(DATA.obs, DATA.reward))}
    if isinstance(thing, fv.Agent):
        calls["learn"] = 30, lambda via: thing.learn(MDP(), via(30)).returns
    return calls | {
        "begin": (0, lambda via: thing.begin(via(OBS))),
        "update": (1, lambda via: update(thing, OBS, via(1.0), OBS, True)),
        "rows": (len(DATA), lambda via: thing.partial_fit(DATA)),
    }


def count(thing):
    return len(thing) if isinstance(thing, fv.ReplayBuffer) else thing.steps


def assert_usable(thing):
    for each in (pickle.loads(pickle.dumps(thing)), thing):
        for name, (steps, call) in calls_on(each).items():
            before = count(each)
            assert name == "save" or is_finite(call(lambda x: x)), f"{name} is not finite"
            assert count(each) == before + steps, f"{name} miscounts"
    assert is_finite(getattr(thing, "weights", None)), "the weights are not finite"


class Hooked:
    """An argument that runs `hook` whenever it is read."""

    def __init__(self, hook, value):
        self.hook, self.value = hook, value

    def __array__(self, dtype=None, copy=None):
        self.hook()
        return np.asarray(self.value, dtype)


def hammer(kind):
    """Two threads call at random. Each call is turned away or counted, never half done."""
    thing, together = made(kind), threading.Barrier(2)
    calls, before = [*calls_on(thing).values()], count(thing)
    sys.setswitchinterval(1e-5)

    def work(seed):
        done, yielding = 0, functools.partial(Hooked, os.sched_yield)
        together.wait()
        for pick in np.random.default_rng(seed).integers(len(calls), size=100 * EFFORT):
            steps, call = calls[pick]
            try:
                assert is_finite(call(yielding)), "a result is not finite"
                done += steps
            except RuntimeError as error:
                if "busy" not in str(error):
                    raise
        return done

    with ThreadPoolExecutor(2) as pool:
        done = sum(pool.map(work, range(2)))
    assert done, "every call was turned away"
    assert count(thing) == before + done, f"{count(thing) - before} steps, but {done} succeeded"
    assert_usable(thing)


def test_a_second_thread_cannot_learn_while_the_first_is_between_episodes():
    def intrude(history):
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="busy"):
            pool.submit(agent.learn, MDP(), 5).result()

    agent = fv.Sarsa.for_env(MDP())
    assert len(agent.learn(MDP(max_episode_steps=4), 8, callback=intrude)) == 2
    assert agent.steps == 8


def compiled(hook, reward=lambda: 1.0):
    def step(state, obs, action, paid, rng):
        obs[0], obs[1] = hook() or OBS
        paid[0] = reward()
        return 0

    def reset(state, obs, rng):
        obs[0], obs[1] = OBS

    functions = CompiledEnv.ResetFunction(reset), CompiledEnv.StepFunction(step)
    spaces = {"observation_space": SPACE, "action_space": MDP().action_space}
    return CompiledEnv(*functions, state_size=0, **spaces, max_episode_steps=4)


def vector(*hooks):
    return SyncVectorEnv([lambda: compiled(lambda: None), lambda: plain(*hooks)])


def plain(hook, reward=lambda: 1.0):
    env = Corridor(SPACE, lambda cell: np.float32(OBS))
    env.action_space, ends = MDP().action_space, itertools.cycle([False] * 3 + [True])
    env.step = lambda action: (np.float32(hook() or OBS), reward(), next(ends), False, {})
    return env


ENVS = {"plain": plain, "vector": vector, "compiled": compiled}
DOORS = {name: lambda a, hook, e=env: a.learn(e(hook), 12) for name, env in ENVS.items()}
DOORS["callback"] = lambda a, hook: a.learn(MDP(max_episode_steps=4), 12, callback=lambda _: hook())


def reenter(kind, outer, inner):
    """The call `outer` runs Python code, which makes the call `inner` on the same object."""
    thing, entries, errors = made(kind), [], []
    calls = {name: call for name, (_, call) in calls_on(thing).items()}
    brief = {"updates": 0} if kind is fv.DQN else {}
    calls["fit"] = lambda via: thing.fit(DATA, **brief)
    calls["step"] = lambda via: thing.step(OBS, via(1.0), True)
    if hasattr(thing, "begin"):
        thing.begin(OBS)

    def hook():
        entries.append(inner)
        try:
            if len(entries) <= 2:
                calls[inner](lambda x: x)
        except Exception as error:  # which could not leave a C function
            errors.append(error)

    try:
        via = functools.partial(Hooked, hook)
        DOORS[outer](thing, hook) if outer in DOORS else calls[outer](via)
    except (RuntimeError, ValueError) as error:
        errors.append(error)
    assert entries, "nothing re-entered"
    # The inner call is turned away, or it ends the episode that the outer one was in.
    assert all(re.search("busy|call begin|no paused episode", str(e)) for e in errors), errors
    assert_usable(thing)


def fail(kind, env, fault, when):
    """The environment goes wrong once, at step `when`, and is then learned in again."""
    agent, ticks = made(kind), itertools.count(1)
    due = lambda name: name == fault and next(ticks) == when  # noqa: E731
    sys.unraisablehook = lambda _: None  # where the exception of a C function goes
    env = ENVS[env](
        lambda: [0, np.nan] if due("obs") else 1 / 0 if due("raise") else None,
        lambda: np.nan if due("reward") else 1.0,
    )
    passed_on = fault == "raise" and not isinstance(env, CompiledEnv)
    expected = ZeroDivisionError if passed_on else ValueError
    try:
        agent.learn(env, 2 * when + 20)
    except expected:
        assert agent.steps <= len(DATA) + 2 * when, "it went on learning"
    else:
        raise AssertionError("the fault went unnoticed")
    assert is_finite(agent.learn(env, 20).returns), "a return is not finite"
    assert_usable(agent)


def threads():
    return ([hammer, kind] for kind in [*LEARNERS, fv.ValueRegression, *BUFFERS])


def reentries():
    for _, kind in threads():
        inner = [*calls_on(made(kind)), *["fit", "step"] * (kind in LEARNERS)]
        # These read no argument that could run Python code.
        deaf = {"save", "deepcopy", "fit", *["rows"] * (kind not in BUFFERS)}
        outer = [name for name in inner if name not in deaf] + [*DOORS] * (kind in AGENTS)
        yield from ([reenter, kind, *pair] for pair in itertools.product(outer, inner))


def faults():
    # Not every fourth step, which terminates, so that its observation is not read.
    moments = [step for step in range(1, 3 + 3 * EFFORT) if step % 4]
    return itertools.product([fail], AGENTS, ENVS, ["raise", "obs", "reward"], moments)


def labelled(cases):
    for check, kind, *rest in cases():
        yield f"{kind.__name__} {rest}", functools.partial(check, kind, *rest)


@pytest.mark.parametrize("cases", [threads, reentries, faults])
def test_an_interrupted_object_is_still_usable(tmp_path, cases):
    assert_all_pass(labelled, cases, folder=tmp_path)
