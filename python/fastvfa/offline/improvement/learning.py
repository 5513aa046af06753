"""The steps from a log to an improved policy's model, with what the log says of it."""

from dataclasses import dataclass, replace

import numpy as np

from fastvfa._arguments import Floats, Integers
from fastvfa.data import Transitions
from fastvfa.offline.evaluation.decisions import N_FOLDS, allowed_actions, cut_off, read_decisions
from fastvfa.offline.evaluation.doubts import Finding
from fastvfa.offline.evaluation.summaries import Summariser
from fastvfa.offline.improvement.bases import RESOLUTIONS
from fastvfa.offline.improvement.model import Model
from fastvfa.offline.improvement.practice import STRONG_HABIT, Practice, learn_practice
from fastvfa.offline.improvement.reading import LARGEST_NUMBER
from fastvfa.offline.improvement.representation import represent
from fastvfa.offline.improvement.screening import useful_dimensions
from fastvfa.offline.improvement.search import Search

CONFIDENCE = 0.95
MOST_DIMENSIONS = 64

# From this many transitions on, two thirds of a log are plenty to learn from, so three folds do.
LARGE_LOG, FEWEST_FOLDS = 300_000, 3

# A log follows a fixed rule if the share MOSTLY of its decisions had a probability above CERTAIN.
MOSTLY, CERTAIN = 0.6, 0.995

LEFT_OUT = f"more than {MOST_DIMENSIONS} dimensions matter, and the rest had to be left out"
BY_ID = "the logged actions depend on more ids, or other names, than the values can tell apart"
NO_VARIETY = "the log seems to follow a fixed rule, and what looks like variety may be part of it"


@dataclass(frozen=True)
class Learned:
    model: Model
    dimensions: list[int]  # those that it uses, the most useful first
    categories: list[list[str] | None]  # of each of those, or None for a quantity
    n_useful: int  # how many matter, which may be none or more than it uses
    representation: str
    finding: Finding
    summariser: Summariser
    practice: Floats  # each action's probability in each transition, as logged
    improved: Floats  # and under the model


def learn(
    data: Transitions, gamma: float, tried: Integers, first_action: int, rng: np.random.Generator
) -> Learned:
    """Learn and judge a policy. `tried` lists the actions that the log took, in order."""
    log = read_decisions(
        data, gamma, tried, rng, N_FOLDS if len(data) < LARGE_LOG else FEWEST_FOLDS
    )
    if (allowed := allowed_actions(data)) is not None:
        allowed = allowed[:, tried - first_action]
        # An environment may accept an action that its mask forbade, and then the log has it.
        allowed[np.arange(len(log)), log.action] = True
        log = replace(log, allowed=allowed)
    cut = cut_off(data)

    def observations(states: Integers, dimensions: list[int]) -> Floats:
        """Return some dimensions of some states, without a copy of all the others."""
        found = np.empty((len(states), len(dimensions)))
        is_logged = states < len(data)
        found[is_logged] = _flat(data.obs)[np.ix_(states[is_logged], dimensions)]
        rows = cut[states[~is_logged] - len(data)]
        found[~is_logged] = _flat(data.next_obs)[np.ix_(rows, dimensions)]
        return np.clip(found, -LARGEST_NUMBER, LARGEST_NUMBER, out=found)

    categories = data.obs_encoding.categories if data.obs_encoding else [None] * data.obs[0].size
    is_category = [names is not None for names in categories]
    useful = useful_dimensions(log, observations, is_category)
    dimensions = useful[:MOST_DIMENSIONS] or [0]
    obs = observations(np.arange(log.n_states), dimensions)
    states = represent(log, obs, [is_category[d] for d in dimensions], rng)
    practice = learn_practice(states.log, states.scales, states.obs, states.listing, rng)
    search = Search(states, practice)
    if log.propensity is None:
        left_out = len(useful) > len(dimensions)
        search.auditor.hidden_cause = LEFT_OUT if left_out else _hidden_cause(search, practice)
    best = search.best()
    model = Model(
        scales=states.scales,
        basis=states.basis,
        listed=states.obs[states.listing >= 0],
        practice=practice,
        advantages=best.advantages,
        departure=best.departure,
        value_weights=best.value_weights,
    )
    summariser = Summariser(search.auditor, CONFIDENCE, rng)
    improved = search.chances(best.departure, best.advantages)
    return Learned(
        model,
        dimensions,
        [categories[d] for d in dimensions],
        len(useful),
        states.name,
        best.finding,
        summariser,
        search.practice,
        improved,
    )


def _hidden_cause(search: Search, practice: Practice) -> str | None:
    """Say if the logged policy may have acted on something that the values cannot see."""
    log, scales = search.log, search.states.scales
    for habit in practice.habits:
        has_own_tiles = len(habit.levels) <= scales[habit.dimension].n_tiles(max(RESOLUTIONS))
        if habit.evidence > STRONG_HABIT and not has_own_tiles:
            return BY_ID
    has_choice = np.ones(len(log), bool) if log.allowed is None else log.allowed.sum(axis=1) > 1
    certain = np.count_nonzero(has_choice & (search.practice.max(axis=1) > CERTAIN))
    return NO_VARIETY if search.evaluator.is_rough and certain > MOSTLY * has_choice.sum() else None


def _flat(obs: Floats) -> Floats:
    return obs.reshape(len(obs), -1)
