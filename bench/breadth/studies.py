"""What a study needs: own rules and features, watching a run, critics and exact values."""

import copy
import tempfile
from pathlib import Path

import numpy as np

import fastvfa as fv
from breadth.features import tile_coder, unit_cube
from case import case
from streams import wandering_states
from timing import Work

FOLDER = tempfile.TemporaryDirectory()


class Traced(fv.Rule):
    def update(self, t, weights):
        weights.decay(t.trace_decay)
        error = t.reward + t.discount * t.next_value - weights.value(t.x)
        weights.add_trace(t.x)
        weights.step(t.alpha * error)
        return error


def chained(states):
    return fv.Transitions(obs=states[:-1], reward=states[:-1, 0], next_obs=states[1:])


@case("`fit`, a `Rule` in Python, 3-d, 11 tilings", "NumPy", 1)
def python_rule(rows=5_000):
    states, coder = wandering_states(rows + 1, 3), tile_coder(3, 11)
    data = chained(states)

    def ours():
        return fv.RulePredictor(coder, rule=Traced(), alpha=0.01, lam=0.9).fit(data).weights

    def theirs():
        active, (w, z) = coder.indices(states), np.zeros((2, coder.n_features))
        for now, after, reward in zip(active, active[1:], data.reward, strict=False):
            z *= 0.99 * 0.9
            z[now] += 1
            w += 0.01 * (reward + 0.99 * w[after].sum() - w[now].sum()) * z
        return w

    assert np.allclose(ours(), theirs())
    return Work(rows, ours), Work(rows, theirs)


@case("`FunctionFeatures` of 30 numbers, batch", "calling the function", 0.5)
def function_features(rows=5_000):
    states, mix = unit_cube(rows, 5), unit_cube(5, 30)

    def function(obs):
        return np.cos(obs @ mix)

    features = fv.FunctionFeatures(function, 5, 30)
    return Work(rows, lambda: features(states)), Work(rows, lambda: [*map(function, states)])


@case("`TD.learn` in native CartPole", "`collect` and then `fit`", 1)
def predictor_loop(steps=100_000):
    new = fv.TD.for_env("CartPole-v1", lam=0.7, seed=0)
    return (
        Work(steps, lambda: copy.deepcopy(new).learn("CartPole-v1", steps)),
        Work(steps, lambda: new.fit(fv.collect("CartPole-v1", steps=steps, seed=0))),
    )


@case("`learn` with `checkpoint`", "without", 0.8, option="checkpoint")
@case("`learn` with `log`", "without", 0.8, option="log")
def watched(option, steps=1_000_000):
    agent = fv.Sarsa.for_env("Acrobot-v1", seed=0)
    options = {option: Path(FOLDER.name, option)}
    return (
        Work(steps, lambda: agent.learn("Acrobot-v1", steps, **options)),
        Work(steps, lambda: agent.learn("Acrobot-v1", steps)),
    )


@case("`NeuralTD` on the targets of 128 steps of 8, 17-64-64-1", "PyTorch in batches of 64", 1)
def critic():
    import torch
    from torch import nn

    torch.set_num_threads(1)
    obs = unit_cube(128 * 8, 17).astype(np.float32).reshape(128, 8, 17)
    targets, ours = obs.sum(axis=2), fv.NeuralTD(17)
    layers = nn.Linear(17, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
    module = nn.Sequential(*layers)
    adam = torch.optim.Adam(module.parameters())
    x, y = torch.from_numpy(obs).flatten(0, 1), torch.from_numpy(targets).reshape(-1, 1)

    def theirs():
        for batch in torch.randperm(len(x)).split(64):
            adam.zero_grad()
            nn.functional.mse_loss(module(x[batch]), y[batch]).backward()
            adam.step()

    return Work(len(x), lambda: ours.partial_fit(obs, targets)), Work(len(x), theirs)


@case("`FiniteMDP.solve`, 400 states, 5 actions, γ = 0.99", "value iteration in NumPy", 1)
def solving(states=400, actions=5):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(states, 0.01), size=(states, actions))
    rewards = rng.normal(size=(states, actions))
    mdp = fv.FiniteMDP(chances, rewards)

    def theirs():
        q = rewards
        while np.abs(q - (q := rewards + 0.99 * (chances @ q.max(axis=1)))).max() > 1e-8:
            pass
        return q

    assert np.allclose(mdp.solve(0.99), theirs(), atol=1e-5)
    return Work(1, lambda: mdp.solve(0.99)), Work(1, theirs)
