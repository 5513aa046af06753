"""How far to trust a model that was fitted on a log.

Each function appends sentences to the report `lines`, and returns fields of the `TableFit`.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastvfa._core import DivergenceError
from fastvfa.data import Transitions
from fastvfa.features import Features
from fastvfa.offline.value import FEWEST_EPISODES, ValueEstimate, estimate_value

ENDINGS = {
    "converged": "Converged after {} iterations",
    "cycle": "Stopped on a cycle of policies after {} iterations, and kept the best fit",
    "max_iterations": "Did not converge after {} iterations; try max_iterations=N in settings=, or "
    "fewer columns in obs=",
}


def describe_solve(model: Any, actions: Iterable[object], lines: list[str]) -> dict[str, Any]:
    """Report how the policy iteration ended, and which actions the log does not support."""
    shares = dict(zip(map(str, actions), model.unsupported.tolist(), strict=True))
    lines.append(ENDINGS[model.stop_reason].format(model.iterations))
    for name, share in shares.items():
        if share >= 0.005:
            lines.append(f"The log does not support action {name} in {share:.0%} of its states")
    return {"unsupported": shares}


def describe_values(
    model: Any, twin: Any, features: Features, data: Transitions, lines: list[str]
) -> dict[str, Any]:
    """Report the value of the logged policy and, if there is a `twin`, of a learned one.

    `twin` is an untrained copy of the model. It learns from the odd episodes and is valued on the
    even ones, since a policy looks better than it is on the transitions that it learned from.
    """
    episode = np.cumsum(data.starts)
    if episode[-1] < 2 * FEWEST_EPISODES:
        lines.append("There are too few episodes to say how far to trust it")
        return {}

    def estimate(name: str, test: Transitions, train: Transitions | None) -> ValueEstimate | None:
        try:
            policy = None if train is None else twin.fit(train)
            found = estimate_value(test, features=features, gamma=gamma, policy=policy, seed=0)
        except (ValueError, DivergenceError) as error:
            lines.append(f"The {name} policy's value cannot be estimated: {error}")
            return None
        beside = (
            f"mean logged return {found.logged_return:.4g}"
            if policy is None
            else f"coverage {found.coverage:.0%}; learned on half the episodes, judged on the rest"
        )
        lines.append(
            f"Value of the {name} policy: {found.value:.4g}, 95% interval {found.low:.4g} to "
            f"{found.high:.4g} ({beside})"
        )
        return found

    gamma, odd = model.gamma, episode % 2 == 1
    logged = estimate("logged", data, None)
    learned = None if twin is None else estimate("learned", data[~odd], data[odd])
    if logged is None or learned is None:
        return {"logged": logged, "learned": learned}
    same = float(np.mean(model.act(data.obs, greedy=True) == twin.act(data.obs, greedy=True)))
    lines.append(
        f"The model learned on all the episodes, and chooses as that policy in {same:.0%} of the "
        "logged states; its own value may differ"
    )
    if not (better := learned.low > logged.high):
        lines.append("This log does not show that the learned policy beats the logged one")
    return {"logged": logged, "learned": learned, "agreement": same, "beats_logged": better}
