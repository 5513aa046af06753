"""How far to trust a textbook method's model of a log.

Each function appends sentences to the report `lines`, and returns fields of the `TableFit`.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastvfa._core import DivergenceError
from fastvfa.data import Transitions
from fastvfa.features import Features
from fastvfa.offline.sentences import counted, doubts_about, gain_sentence, value_sentence
from fastvfa.offline.target import target_chances
from fastvfa.offline.value import FEWEST_EPISODES

ENDINGS = {
    "converged": "Converged after {}",
    "cycle": "Stopped on a cycle of policies after {}, and kept the best fit",
    "max_iterations": "Did not converge after {}; try max_iterations=N in settings=, or "
    "fewer columns in obs=",
}


def describe_solve(model: Any, actions: Iterable[object], lines: list[str]) -> dict[str, Any]:
    """Report how the policy iteration ended, and which actions the log does not support."""
    shares = dict(zip(map(str, actions), model.unsupported.tolist(), strict=True))
    lines.append(ENDINGS[model.stop_reason].format(counted(model.iterations, "iteration")))
    for name, share in shares.items():
        if share >= 0.005:
            lines.append(f"The log does not support action {name} in {share:.0%} of its states")
    return {"unsupported": shares}


def describe_values(
    model: Any,
    make_twin: Callable[[], Any] | None,
    features: Features,
    data: Transitions,
    lines: list[str],
) -> dict[str, Any]:
    """Report the value of the logged policy and, given `make_twin`, of the model's own.

    A policy looks better than it is on the transitions that it learned from. So an untrained twin
    of the model learns from each half of the episodes, and is judged on the other half. The model
    may differ from its twins, so the interval reaches far enough to hold its own estimate too.
    """
    # SciPy is slow to import, and most programs never need it.
    from fastvfa.offline.evaluation.given_features import Judge
    from fastvfa.offline.evaluation.summaries import Summariser

    if np.count_nonzero(data.starts) < 2 * FEWEST_EPISODES:
        lines.append("There are too few episodes to say how far to trust it")
        return {}
    name, found = "logged", {}
    try:
        actions = None if make_twin is None else np.array(model._actions)
        judge = Judge(data, features, model.gamma, actions, n_folds=2)
        summariser = Summariser(judge.auditor, 0.95, np.random.default_rng(0))
        found["logged"] = summariser.logged()
        lines += [value_sentence(name, found["logged"]), *doubts_about(found["logged"])]
        if make_twin is None:
            return found
        name, (_, own) = "learned", target_chances(data, model)
        halves = [_as_episodes(data, ~held_out) for held_out in judge.log.folds]
        twins = [target_chances(data, make_twin().fit(half))[1] for half in halves]
        finding = judge.judge(twins).including(judge.judge(own))
    except (ValueError, DivergenceError) as error:
        lines.append(f"The {name} policy's value cannot be estimated: {error}")
        return found
    learned, gain = summariser.value(finding), summariser.gain(finding)
    same = float(np.minimum(own, twins).sum(axis=-1).mean())
    lines += [
        value_sentence(name, learned),
        f"It was judged by learning again on each half of the log; those policies choose as the "
        f"model does in {same:.0%} of the logged states",
        gain_sentence(gain),
        *doubts_about(learned),
    ]
    return found | {
        "learned": learned,
        "gain": gain,
        "agreement": same,
        "beats_logged": gain.low > 0,
    }


def _as_episodes(data: Transitions, rows: Any) -> Transitions:
    """Return these rows, with a truncation wherever the next one is left out."""
    is_last = ~np.r_[rows[1:], False] & ~data.terminated
    return data._with(truncated=data.truncated | is_last)[rows]
