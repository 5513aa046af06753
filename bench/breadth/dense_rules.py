"""The rules on dense features, and on a network."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import fastvfa as fv
import limits
from baselines import numpy_rules
from baselines.numba_rules import ALPHA, GAMMA
from breadth.sparse_rules import LAM, learner, logged
from case import case
from timing import Work

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from reference_rules import Swift


def numpy_swift(xs, actions, rewards):
    swift = Swift(xs.shape[1], ALPHA, 0.9, meta_step=1e-3, bound=0.1, decay=0.999)
    for x, after, reward in zip(xs, xs[1:], rewards, strict=False):
        swift.update(x, reward, after, GAMMA)
    return swift.w[None]


RULES = {
    "TD(0)": (fv.TD, {}, partial(numpy_rules.td, lam=0)),
    "TD(0.9)": (fv.TD, LAM, numpy_rules.td),
    "TrueOnlineTD(0.9)": (fv.TrueOnlineTD, LAM, partial(numpy_rules.td, dutch=True)),
    "NStepTD(8)": (fv.NStepTD, {"n": 8}, numpy_rules.n_step),
    "TDRC(0.9)": (fv.TDRC, LAM, numpy_rules.tdrc),
    "SwiftTD(0.9)": (fv.SwiftTD, LAM | {"meta_step": 1e-3, "cutoff": 0}, numpy_swift),
    "Sarsa(0.9), 2 actions": (fv.Sarsa, LAM, partial(numpy_rules.td, n_actions=2)),
    "Sarsa(0.9), 100 actions": (fv.Sarsa, LAM, partial(numpy_rules.td, n_actions=100)),
    "ATD(0.9), rank 8": (fv.ATD, LAM | {"rank": 8}, partial(numpy_rules.atd, rank=8)),
    "ATD(0.9), rank 50": (fv.ATD, LAM | {"rank": 50}, partial(numpy_rules.atd, rank=50)),
}


def fitting(rule, size):
    kind, settings, by_numpy = RULES[rule]
    n_actions = getattr(by_numpy, "keywords", {}).get("n_actions", 1)
    rows = 200 if kind is fv.ATD or n_actions > 2 else min(5_000, 5_000_000 // size)
    xs = np.random.default_rng(2).normal(0, size**-0.5, (rows + 1, size))
    actions, data = logged(xs, 1 + xs.sum(axis=1), n_actions, episode=10**9)

    def ours():
        return learner(kind, fv.DenseInput(size), n_actions, **settings).fit(data).weights

    def theirs():
        return by_numpy(xs, actions.tolist(), data.reward.tolist())

    # Two truncated SVDs part ways, and the baseline skips an n-step stream's last rows.
    error = np.linalg.norm(ours().T - theirs()) / np.linalg.norm(theirs())
    assert kind is fv.ATD or error < (0.2 if kind is fv.NStepTD else 1e-6), error
    return Work(rows, ours), Work(rows, theirs), limits.streaming(rows, xs.nbytes * n_actions)


for rule in RULES:
    for size in (10, 300, 10_000):
        case(f"`fit`, {rule}, {size:,} dense features", "NumPy", 1, rule=rule, size=size)(fitting)


@case("`fit`, NeuralTD(0), 17-64-64-1", "NumPy", 1, widths=(17, 64, 64, 1))
@case("`fit`, NeuralTD(0), 100-400-300-1", "NumPy", 1, widths=(100, 400, 300, 1))
def neural(widths, rows=1_000):
    xs = np.random.default_rng(2).random((rows + 1, widths[0]), np.float32)
    _, data = logged(xs, xs.mean(axis=1), 1, episode=10**9)
    ours, layers = fv.NeuralTD(widths[0], hidden=widths[1:-1]), numpy_rules.perceptron(widths)
    return (
        Work(rows, lambda: ours.partial_fit(data)),
        Work(rows, lambda: numpy_rules.neural_td(layers, xs, data.reward)),
        limits.multiplying(8 * sum(w.size for w, _ in layers), np.float32),
    )
