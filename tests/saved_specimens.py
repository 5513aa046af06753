"""The objects that pin each file format, and the outputs that go with them.

Running this file writes them with whichever fastvfa is installed, into the folder of its format.
It replaces nothing, so the files of a released format stay as that release wrote them.
"""

import inspect
import lzma
import pickle
import tempfile
from pathlib import Path

import numpy as np

import fastvfa as fv
from fastvfa.saving import file_format
from own_rules import waves
from test_contract import LEARNERS, build, with_code

FOLDER = Path(__file__).with_name("saved")
BOX = [-1.2, -0.07], [0.6, 0.07]
TILES, BASIS = fv.TileCoder(*BOX, tiles=2, tilings=2), fv.Fourier(*BOX, order=1)
ROWS = fv.collect("MountainCar-v0", steps=24, seed=0)
POINTS = np.random.default_rng(0).uniform(*BOX, size=(20, 2))

HASHED = {
    "TileCoder-hashed": fv.TileCoder(*BOX, tiles=40, tilings=8, size=512),
    "TileCoder-groups": fv.TileCoder(*BOX, tiles=9, wrap=[0], groups=[[0], [0, 1]], size=999),
}
ENCODING = file_format.VERSION > 1 and fv.ObsEncoding(
    [
        {"name": "plan", "fill": "pro", "categories": ["basic", "pro", ""]},
        {"name": "tank", "fill": [0.5, 20], "elements": ["[0]", "[1]"], "marks_empty": True},
        {"name": "age", "fill": 30},
    ]
)
CELLS = {"plan": ["Basic", None, "gold"], "tank": ["[1 2]", None, [3, 4]], "age": [1, 2, None]}


def in_mid_episode(kind, features, **settings):
    return build(kind, features, **settings).partial_fit(ROWS[:12])


def filled(kind, **settings):
    buffer = kind(16, (2,), n_step=3, seed=0, **settings)
    buffer.extend(ROWS.obs, ROWS.action, ROWS.reward, ROWS.next_obs)
    return buffer


def some_action(env):
    return [0.5] if env.action_space.shape else 0


def under_way(env):
    env.reset(seed=0)
    env.step(some_action(env))
    return env


def trained(kind, env, steps=150, **settings):
    agent = kind.for_env(env, seed=0, **settings)
    agent.learn(env, steps)
    return agent


def eight_sensors():
    """More than six dimensions, for which the default features also tile groups."""
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(6), size=(6, 2))
    return fv.FiniteMDP(transitions, rng.normal(size=(6, 2)), observations=rng.normal(size=(6, 8)))


def specimens():
    """One of each kind, and more where a kind has a second layout."""
    yield from ((kind.__name__, in_mid_episode(kind, TILES)) for kind in LEARNERS)
    for kind in (fv.TD, fv.NStepTD, fv.LSTD, fv.LSPI):
        yield f"{kind.__name__}-dense", in_mid_episode(kind, BASIS)
    yield "TD-outputs", in_mid_episode(fv.TD, TILES, gamma=[0.5, 0.9])
    yield "LSTD-iterative", in_mid_episode(fv.LSTD, TILES, solver="iterative")
    yield "LSTDQ-policy", in_mid_episode(fv.LSTDQ, TILES, policy=build(fv.LSPI, TILES).fit(ROWS))
    yield "LSPI-fitted", fv.LSPI(HASHED["TileCoder-hashed"], 3, seed=0).fit(ROWS)
    yield "DQN-fitted", build(fv.DQN, (2,), n_step=2).fit(ROWS, updates=40)
    yield "Sarsa-default-car", trained(fv.Sarsa, "MountainCar-v0", 250)
    yield "QLearning-default-pole", trained(fv.QLearning, "CartPole-v1")
    yield "Sarsa-default-acrobot", trained(fv.Sarsa, "Acrobot-v1", 40)
    yield "Sarsa-default-sensors", trained(fv.Sarsa, eight_sensors(), 40)
    yield "Sarsa-default-table", trained(fv.Sarsa, "ChainWalk20-v0")
    yield "LSPI-default-car", trained(fv.LSPI, "MountainCar-v0", 60)
    yield "PGQ-own", trained(fv.PGQ, "MountainCar-v0", 60, features=TILES)
    yield "DQN-own", trained(fv.DQN, "MountainCar-v0", 60, hidden=[8], learning_starts=40)
    yield from HASHED.items()
    envs = fv.envs.MountainCar(), fv.envs.CartPole(), fv.envs.Acrobot(), fv.envs.NoisyPendulum()
    for thing in (
        fv.ValueRegression(TILES).fit(ROWS.obs, ROWS.obs[:, 0]),
        *map(filled, (fv.ReplayBuffer, fv.PrioritizedReplayBuffer)),
        *map(under_way, (*envs, fv.envs.random_walk(5))),
        *(TILES, BASIS, fv.Polynomial(*BOX), fv.RBF.grid(*BOX, per_dim=2), fv.OneHot(3), fv.Bias()),
        *(fv.DenseInput(2), fv.SparseInput(9), fv.ActionInput(2), fv.Concat(TILES, fv.Bias())),
        *(fv.Anneal(1, 0.1, 10), fv.Decay(1, 0.1, 10)),
    ):
        yield type(thing).__name__, thing
    if file_format.VERSION > 1:
        yield from ((kind.__name__, kind(0.5)) for kind in (fv.EpsilonGreedy, fv.Softmax))
        yield "Optimistic", fv.Optimistic(2, 0.5)
        yield "DQN-torque", trained(fv.DQN, "Pendulum-v1", 60, hidden=[8], learning_starts=40)
        for kind in (fv.envs.Pendulum, fv.envs.MountainCarContinuous):
            yield kind.__name__, under_way(kind())
        yield "LSTD-average", in_mid_episode(fv.LSTD, TILES, average_reward=True, lam=0.5)
        for kind in (fv.RecursiveLSTD, fv.LSPI):
            yield f"{kind.__name__}-average", in_mid_episode(kind, TILES, average_reward=True)
        yield "PQN-own", trained(fv.PQN, "CartPole-v1", 50, hidden=[8], n_envs=3, n_steps=5)
        yield "FunctionFeatures", fv.FunctionFeatures(waves, 2, 4)
        yield "ObsEncoding", ENCODING
        yield "Lookup", fv.Lookup(POINTS[::3], ordered=[0, 1])
        for name, env in (("counts", "ChainWalk4-v0"), ("smooth", "NoisyPendulum-v0")):
            log = fv.collect(env, steps=1500, seed=0)
            yield f"ImprovedPolicy-{name}", fv.improve(log, gamma=0.9).policy
        policy = fv.Softmax(fv.Decay(1, 0.1, 50))
        yield "ExpectedSarsa-softmax", trained(fv.ExpectedSarsa, "CartPole-v1", exploration=policy)
    yield "FiniteMDP-listed", under_way(fv.FiniteMDP.from_env("FrozenLake-v1"))


def outputs(name, thing):
    """What the object gives now, and after it has carried on. Together they show all its state."""
    if isinstance(thing, fv.FunctionFeatures):
        thing.function = waves
    if isinstance(thing, fv.Features):
        inputs = {"OneHot": [2, 0], "SparseInput": [[1, 8], [3, 3]], "ActionInput": POINTS[:3]}
        return {"now": thing(inputs.get(name, POINTS))}
    if isinstance(thing, fv.Anneal | fv.Decay):
        return {"now": [thing(step) for step in (0, 3, 10, 50)]}
    if name in ("EpsilonGreedy", "Softmax", "Optimistic"):
        return {"now": getattr(thing, "temperature" if name == "Softmax" else "epsilon")}
    if name == "ObsEncoding":
        return {"now": np.hstack(thing.encode(CELLS))}
    if name.startswith("ImprovedPolicy"):
        obs = POINTS if name.endswith("smooth") else np.arange(5)
        return {"now": np.hstack([thing.probabilities(obs), thing.q_values(obs)])}
    if isinstance(thing, fv.ValueRegression):
        now = thing.predict(POINTS)
        return {"now": now, "later": thing.partial_fit(ROWS.obs, ROWS.reward).predict(POINTS)}
    if isinstance(thing, fv.ReplayBuffer):
        batch = thing.sample(20)
        return {"now": np.column_stack([batch.obs, batch.reward, batch.next_obs, batch.weights])}
    if isinstance(thing, fv.Agent | fv.Predictor):
        return learner_outputs(name, thing)
    now = np.hstack([thing.step(some_action(thing))[0]])
    return {"now": now, "later": np.hstack([thing.reset()[0]])}


def learner_outputs(name, learner):
    is_agent = isinstance(with_code(learner), fv.Agent)
    env = eight_sensors() if name.endswith("sensors") else is_agent and learner.env_id
    probes = fv.collect(env, steps=20, seed=0).obs if env else np.vstack([ROWS.obs, POINTS])
    values = learner.q_values if is_agent else learner.predict
    found = {"now": values(probes), "steps": learner.steps}
    if hasattr(learner, "supported"):
        found["supported"] = learner.supported(probes)
    if env:
        learner.learn(env, 30)
    for at in () if env else range(12, 24):
        action = [ROWS.action[at]] * is_agent
        learner.update(ROWS.obs[at], *action, ROWS.reward[at], ROWS.next_obs[at])
    return found | {"later": values(probes)}


def unpacked(path, folder):
    """The weights of a default agent are mostly zeros, so new files are committed compressed."""
    if path.suffix != ".xz":
        return path
    (plain := Path(folder, path.stem)).write_bytes(lzma.decompress(path.read_bytes()))
    return plain


def write_missing(folder, scratch):
    keep_all = {"data": True} if "data" in inspect.signature(fv.Bias.save).parameters else {}
    recorded = dict(np.load(folder / "outputs.npz")) if (folder / "outputs.npz").exists() else {}
    for name, thing in specimens():
        if not [*folder.glob(f"{name}.vfa*")]:
            thing.save(scratch / "new.vfa", **keep_all)
            contents = (scratch / "new.vfa").read_bytes()
            (folder / f"{name}.vfa.xz").write_bytes(lzma.compress(contents))
        if not (folder / f"{name}.pickle.xz").exists():
            (folder / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(thing)))
        (path,) = folder.glob(f"{name}.vfa*")
        for key, value in outputs(name, fv.load(unpacked(path, scratch))).items():
            recorded.setdefault(f"{name}/{key}", value)
    np.savez_compressed(folder / "outputs.npz", **recorded)


if __name__ == "__main__":
    (current := FOLDER / str(file_format.VERSION)).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        write_missing(current, Path(temporary))
