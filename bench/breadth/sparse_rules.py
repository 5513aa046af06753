"""Every linear rule on tiles: from a table of rows, a call at a time, and in the native loop."""

import numpy as np

import fastvfa as fv
import limits
from baselines import numba_features, numba_rules, numba_td
from baselines.numba_rules import ALPHA, EPSILON, GAMMA
from breadth.features import each, tile_coder, tiles_text
from case import case
from streams import wandering_states
from timing import Work

LAM = {"lam": 0.9}

# Our settings, and the same rule in numba.
PREDICTORS = {
    "TD(0)": (fv.TD, {}, numba_rules.backward(0)),
    "TD(0.9)": (fv.TD, LAM, numba_rules.backward(0.9)),
    "TrueOnlineTD(0.9)": (fv.TrueOnlineTD, LAM, numba_rules.backward(0.9, trace="dutch")),
    "MonteCarlo": (fv.MonteCarlo, {}, numba_rules.forward()),
    "NStepTD(8)": (fv.NStepTD, {"n": 8}, numba_rules.forward(n=8)),
    "LambdaReturn(0.9)": (fv.LambdaReturn, LAM, numba_rules.forward(0.9)),
    "GTD2(0)": (fv.GTD2, {}, numba_rules.gradient(0, gtd2=True)),
    "TDC(0.9)": (fv.TDC, LAM, numba_rules.gradient(0.9)),
    "TDRC(0)": (fv.TDRC, {}, numba_rules.gradient(0, regularization=1)),
    "EmphaticTD(0.9)": (fv.EmphaticTD, LAM, numba_rules.backward(0.9, emphatic=True)),
}
AGENTS = {
    "Sarsa(0.9)": (fv.Sarsa, LAM, numba_rules.backward(0.9)),
    "ExpectedSarsa(0.9)": (fv.ExpectedSarsa, LAM, numba_rules.backward(0.9, "expected")),
    "QLearning(0)": (fv.QLearning, {"lam": 0}, numba_rules.backward(0, "greatest")),
    "TrueOnlineSarsa(0.9)": (fv.TrueOnlineSarsa, LAM, numba_rules.backward(0.9, trace="dutch")),
    "MonteCarloControl": (fv.MonteCarloControl, {}, numba_rules.forward()),
    "NStepSarsa(8)": (fv.NStepSarsa, {"n": 8}, numba_rules.forward(n=8)),
    "LambdaReturnSarsa(0.9)": (fv.LambdaReturnSarsa, LAM, numba_rules.forward(0.9)),
    "GreedyGQ(0)": (fv.GreedyGQ, {"lam": 0}, numba_rules.gradient(0, greedy=True)),
    "PGQ(0.9)": (fv.PGQ, LAM | {"temperature": 1}, numba_rules.pgq(0.9)),
}
RULES = PREDICTORS | AGENTS


def learner(kind, features, n_actions, **settings):
    """With the baselines' step size and discount."""
    if issubclass(kind, fv.Agent):
        return kind(features, n_actions, alpha=ALPHA, gamma=GAMMA, epsilon=EPSILON, **settings)
    return kind(features, alpha=ALPHA, gamma=GAMMA, **settings)


def logged(obs, rewards, n_actions, episode=250):
    """The actions, with one for the last observation too, and the rows."""
    actions = np.random.default_rng(5).integers(n_actions, size=len(obs))
    return actions, fv.Transitions(
        obs=obs[:-1],
        action=actions[:-1],
        reward=rewards[:-1],
        next_obs=obs[1:],
        next_action=actions[1:],
        terminated=np.arange(1, len(obs)) % episode == 0,
    )


def fitting(rule, dims, tilings, size=0, n_actions=1, rows=50_000):
    kind, settings, by_numba = RULES[rule]
    states, coder = (
        wandering_states(rows + 1, dims, seed=3) * 0.999,
        tile_coder(dims, tilings, size),
    )
    actions, data = logged(states, np.cos(5 * states.sum(axis=1)), n_actions)

    def ours():
        return learner(kind, coder, n_actions, **settings).fit(data)

    def theirs():
        active = numba_features.encode(states, tilings, 6, size)
        weights = np.zeros((coder.n_features, n_actions))
        return by_numba(active, actions, data.reward, data.terminated, weights)

    expected = theirs()
    error = np.abs(ours().weights.reshape(expected.shape) - expected).max() / expected.max()
    assert size or error < (0.2 if kind is fv.PGQ else 0.01), error  # PGQ replays at random
    limit = limits.gathering(coder.indices(states), coder.n_features, n_actions)
    return Work(rows, ours), Work(rows, theirs), limit


def add_fitting(rule, *shape, n_actions=1, rows=50_000):
    name = f"`fit`, {rule}, {tiles_text(*shape)}" + f", {n_actions} actions" * (n_actions > 1)
    arguments = dict(zip(("dims", "tilings", "size"), shape, strict=False))
    case(
        name + f", {rows:,} rows" * (rows != 50_000),
        "numba",
        2,
        rule=rule,
        n_actions=n_actions,
        rows=rows,
        **arguments,
    )(fitting)


for rule in RULES:
    add_fitting(rule, 4, 13, n_actions=5 if rule in AGENTS else 1)
for rule in ("TD(0)", "TD(0.9)"):
    add_fitting(rule, 1, 3)
    add_fitting(rule, 20, 21, 2**22)
    add_fitting(rule, 6, 9, 2**24, rows=500_000)
for rule in ("Sarsa(0.9)", "QLearning(0)"):
    add_fitting(rule, 2, 5, n_actions=2)
    add_fitting(rule, 3, 11, n_actions=100)


def stepping(kind, settings):
    """Beside the cheapest traced rule, since no other rule's step can be quicker in numba."""
    states, coder = list(wandering_states(5_000, 4, seed=3) * 0.999), tile_coder(4, 13)
    ours, (w, z) = learner(kind, coder, 5, **settings), np.zeros((2, coder.n_features))
    integers = np.zeros(coder.n_features + 27, np.int32)
    ours.begin(states[0])
    return (
        each(states, lambda state: ours.step(state, 1.0)),
        each(states, lambda state: numba_rules.td_step(state, 1.0, 13, 6, w, z, integers)),
        limits.calling(),
    )


for rule, (kind, settings, _) in RULES.items():
    target = None if kind is fv.PGQ else 2
    case(f"`step`, {rule}", "numba's TD(0.9)", target, kind=kind, settings=settings)(stepping)


@case("`step`, SwiftSarsa, 13 active, 5 actions", "swiftsarsa", 2)
def swift_sarsa():
    import swiftsarsa

    coder = tile_coder(4, 13)
    rows = coder.indices(wandering_states(5_000, 4, seed=3)).tolist()
    ours = fv.SwiftSarsa(fv.SparseInput(coder.n_features), 5, lam=0.9, alpha=1e-3, meta_step=1e-3)
    theirs = swiftsarsa.SwiftSarsaBinaryFeatures(
        coder.n_features, 5, 0.9, 1e-3, 1e-3, 0.1, 0.999, 1e-4, 1e-10
    )

    def step(active):
        values = theirs.get_action_values(active)
        theirs.learn(active, 1.0, 0.99, values.index(max(values)))

    ours.begin(rows[0])
    return each(rows, lambda active: ours.step(active, 1.0)), each(rows, step), limits.calling()


def native_loop(kind, settings, steps=200_000):
    coder = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=8, tilings=8)
    numba_td.sarsa_mountain_car(10, ALPHA, GAMMA, 0.9)
    return (
        Work(steps, lambda: learner(kind, coder, 3, **settings).learn("MountainCar-v0", steps)),
        Work(steps, lambda: numba_td.sarsa_mountain_car(steps, ALPHA, GAMMA, 0.9)),
    )


# Only the rules that do Sarsa's work have its loop as their equivalent.
for rule, (kind, settings, *_) in (AGENTS | {"SwiftSarsa(0.9)": (fv.SwiftSarsa, LAM)}).items():
    target = 2 if kind in (fv.Sarsa, fv.ExpectedSarsa) else None
    name = f"`learn` natively, {rule}"
    case(name, "numba's Sarsa(0.9)", target, kind=kind, settings=settings)(native_loop)
