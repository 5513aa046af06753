"""How far to trust what `fastvfa fit` learned. Each part adds to its result and to its lines."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

import fastvfa as fv
from fastvfa.offline import FEWEST_EPISODES

ENDINGS = {
    "converged": "Converged after {} iterations",
    "cycle": "Stopped on a cycle of policies after {} iterations, and kept the best fit",
    "max_iterations": "Did not converge after {} iterations; try --set max_iterations=N, or fewer "
    "columns in --obs",
}


def describe_solve(
    model: Any, actions: Iterable[object], result: dict[str, Any], lines: list[str]
) -> None:
    shares = dict(zip(map(str, actions), model.unsupported.tolist(), strict=True))
    result |= {
        "converged": model.converged,
        "stop_reason": model.stop_reason,
        "iterations": model.iterations,
        "unsupported": shares,
    }
    lines.append(ENDINGS[model.stop_reason].format(model.iterations))
    lines += [
        f"The log does not support action {name} in {share:.0%} of its states"
        for name, share in shares.items()
        if share >= 0.005
    ]


def describe_values(
    model: Any,
    untrained: Any,
    features: fv.Features,
    data: fv.Transitions,
    result: dict[str, Any],
    lines: list[str],
) -> None:
    """What the logged policy is worth and, given an `untrained` twin, a learned one."""
    episode = np.cumsum(data.starts)
    if episode[-1] < 2 * FEWEST_EPISODES:
        lines.append("There are too few episodes to say how far to trust it")
        return

    def estimate(name: str, rows: fv.Transitions, to_learn: fv.Transitions | None) -> Any:
        try:
            policy = None if to_learn is None else untrained.fit(to_learn)
            found = fv.estimate_value(
                rows, features=features, gamma=model.gamma, policy=policy, seed=0
            )
        except (ValueError, fv.DivergenceError) as error:
            lines.append(f"The {name} policy's value cannot be estimated: {error}")
            return None
        result[name] = dataclasses.asdict(found)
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

    logged = estimate("logged", data, None)
    if untrained is None:
        return
    # Judged on the rows that chose it, a policy would look better than it is.
    learned = estimate("learned", data[episode % 2 == 0], data[episode % 2 == 1])
    if logged is None or learned is None:
        return
    same = model.act(data.obs, greedy=True) == untrained.act(data.obs, greedy=True)
    result |= {"agreement": float(same.mean()), "beats_logged": bool(learned.low > logged.high)}
    lines.append(
        f"The model learned on all the episodes, and chooses as that policy in {same.mean():.0%} "
        "of the logged states; its own value may differ"
    )
    if not result["beats_logged"]:
        lines.append("This log does not show that the learned policy beats the logged one")
