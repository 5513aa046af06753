"""For each public class and function, objects that are in use and arguments that work."""

import copy
import functools
import inspect

import gymnasium
import numpy as np

import fastvfa as fv
from fastvfa.envs.native import NativeEnv
from own_rules import waves
from saved_specimens import CELLS, ENCODING
from streams import AGENT_KINDS, N_ACTIONS, as_transitions, random_mdp, random_rows, stacked
from test_contract import LEARNERS, NETWORKS, build
from test_interruptions import OBS, compiled
from toy_envs import Corridor, Painted


@functools.cache
def improved():
    return fv.improve(fv.collect("NoisyPendulum-v0", steps=300, seed=0), gamma=0.9).policy


def specimens(kind):
    """Used objects of this kind (None for a function), each with good arguments by name."""
    rng, learns = np.random.default_rng(0), kind in [*LEARNERS, fv.ValueRegression]
    maps = ["tiles", "fourier", "one-hot"] if learns else ["tiles"]
    if learns and kind not in NETWORKS:
        maps += ["signed", "action"] if hasattr(kind, "act") else ["signed"]
    for name, (features, draw) in AGENT_KINDS.items():
        if name not in maps and type(features) is not kind:
            continue
        data = as_transitions(random_rows(draw, rng, 24, 0.2), "next_mask")
        shown = [draw(rng) for _ in range(5)]
        env = Corridor(gymnasium.Space(), lambda cell, shown=shown: shown[cell % 5])
        env.action_space = gymnasium.spaces.Discrete(N_ACTIONS)
        if name not in ("signed", "sparse", "sparse+bias"):
            seen = None if name == "one-hot" else stacked(shown)
            env = fv.FiniteMDP(*random_mdp(rng), observations=seen, max_episode_steps=5)
        good = {"features": features, "data": data, "env_or_id": env, "path": "thing.vfa"}
        good |= {"obs": draw(rng), "next_obs": draw(rng), "action": 0, "reward": 1.0, "seed": 0}
        good |= {"mask": [1, 1, 0], "next_mask": [1, 1, 0], "steps": 6, "updates": 2}
        good |= {"for save": {"data": True}}
        for thing, more in (learners if learns else others)(kind, good, rng):
            yield thing, good | getattr(thing, "_settings", {}) | more


def learners(kind, good, _):
    features, data = good["features"], good["data"]
    if kind is fv.ValueRegression:
        rows = {"obs": data.obs, "values": data.reward}
        yield from ((kind(features, m, seed=0).fit(**rows), rows) for m in ("lstsq", "replay"))
        return
    takes, tiles = inspect.signature(kind).parameters, isinstance(features, fv.TileCoder)
    options = {"n_outputs": 2, "solver": "iterative", "obs_shape": (2,)}
    for extra in [{}, *({n: x} for n, x in options.items() if n in takes and tiles)]:
        learner = build(kind, extra.pop("obs_shape", features), **extra)
        if isinstance(learner, fv.Agent):
            learner.learn(good["env_or_id"], 3)
        learner.partial_fit(data[:12]).begin(good["obs"])
        learner.step(good["next_obs"], 1.0)
        learner.weights  # noqa: B018 (or a refused call would do the solving that is due)
        yield learner, {"other": copy.deepcopy(learner), "data": data[12:]}


def others(kind, good, rng):
    data, features, env, name = good["data"], good["features"], good["env_or_id"], kind.__name__
    if name.endswith("ReplayBuffer"):
        for shape, settings in [((2,), {"n_step": 3}), ((2, 40), {"frame_stack": 2, "n_envs": 2})]:
            buffer, lead = kind(8, shape, seed=0, **settings), (2,) * ("n_envs" in settings)
            row = {"obs": np.ones(lead + shape), "action": np.zeros(lead, int)}
            row |= {"reward": np.ones(lead), "next_obs": row["obs"]}
            row |= {"next_mask": np.ones((*lead, N_ACTIONS))}
            for _ in range(5):
                buffer.add(**row)
            more = row | {"n": 4, "indices": [0, 1], "priorities": [1.0, 2.0]}
            yield buffer, more | {"for extend": {n: np.stack([x, x]) for n, x in row.items()}}
    elif kind is fv.FunctionFeatures:
        yield kind(waves, 2, 4), {}
    elif hasattr(kind, "n_features"):
        if isinstance(features, kind) or kind is fv.Bias:
            yield features if isinstance(features, kind) else kind(), {"low": [0, 0], "high": OBS}
    elif isinstance(kind, type) and issubclass(kind, NativeEnv):
        env = env if kind is fv.FiniteMDP else compiled(list) if "Compiled" in name else kind()
        env.reset(seed=0)
        action = np.array([0.5]) if env.action_space.shape else 0
        yield env, {"env_or_id": "FrozenLake-v1", "action": action, "gamma": 0.9}
    elif kind in (fv.Anneal, fv.Decay):
        yield kind(1, 0.1, 10), {"step": 3}
    elif kind is fv.Optimistic:
        yield kind(2, fv.Anneal(1, 0.1, 10)), {}
    elif kind in (fv.EpsilonGreedy, fv.Softmax):
        yield kind(fv.Anneal(1, 0.1, 10)), {}
    elif kind is fv.ObsEncoding:
        more = {"obs": CELLS, "column_indices": [1], "names": ["x", "y"], "fills": [0.0, 1.0]}
        yield copy.deepcopy(ENCODING), more
    elif kind is fv.ImprovedPolicy:
        yield copy.deepcopy(improved()), {"obs": OBS, "path": "good.vfa"}
    elif kind is fv.Transitions:
        table = {"source": "log.csv", "obs": ["x"], "reward": "r", "action": "a"}
        table |= {"ends": "terminated", "terminated": None, "truncated": None, "next_obs": None}
        yield data, {**vars(data), "rows": np.arange(3), "gamma": 0.9, "for from_table": table}
    elif name.endswith("_table"):
        table = {"table": "log.csv", "obs": ["x"], "reward": "r", "action": "a", "out": "out.csv"}
        table |= {
            "ends": "terminated",
            "next_obs": None,
            "features": None,
            "mask": None,
            "method": fv.LSPI,
        }
        yield None, table | {"model": fv.TD(fv.DenseInput(1))}
    elif name.endswith("Encoder"):
        yield kind().fit(data.obs), {"X": data.obs}
    elif name == "FeatureObservation":
        yield kind(env, features), {"env": env, "observation": OBS}
    else:
        more = {"agent": fv.Sarsa(features, N_ACTIONS, seed=0), "episodes": 2, "num_envs": 2}
        more |= {"gamma": 0.9, "lam": 0.5}
        more |= {n: getattr(data, n) for n in ("reward", "terminated", "truncated")}
        more |= {"next_value": data.reward, "id": "CartPole-v1", "n": 5, "rewarded": [1]}
        if kind is fv.record_video:
            more |= {"env_or_id": Painted, "agent": lambda obs: 1, "for None": {"path": "good.gif"}}
        more |= {"learner": fv.Sarsa, "env": "ChainWalk4-v0", "grid": {"lam": [0.5]}}
        yield None, more | {"seeds": 1, "n_jobs": 1, "steps": 60, "path": "good.vfa"}
