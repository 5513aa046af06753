"""From a log of decisions to a policy that is safe to use, with a verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Integers, instance_of, read_seed
from fastvfa.data import Transitions
from fastvfa.data.order import breaks
from fastvfa.data.transitions import with_numbered_actions
from fastvfa.learners import defaults
from fastvfa.offline.evaluation.results import Gain, ValueEstimate
from fastvfa.offline.improvement.changes import Profile, Ranges, describe_changes
from fastvfa.offline.improvement.policy import WIDEST_ACTION_RANGE, ImprovedPolicy
from fastvfa.offline.improvement.reading import Reader
from fastvfa.offline.sentences import counted, doubts_about, gain_sentence, value_sentence

if TYPE_CHECKING:
    from fastvfa.offline.improvement.learning import Learned

MOST_DIMENSIONS, MOST_ACTIONS = 10_000, 500
MOST_ROWS_TO_DESCRIBE = 100_000
MEANS = {"counts": "counts for each state", "tiles": "tiles", "network": "a network"}
MOST_COLUMNS_TO_NAME = 4

COPY = "It copies the logged practice, since the log shows no sure gain from any change"
COPY_FALLS_SHORT = (
    "It only imitates the logged policy, and falls short because that policy seems to have acted "
    "on something that these columns lack"
)


@dataclass(frozen=True)
class Improvement:
    """A policy that was improved on a log, and what the log says of it.

    ``improve`` returns this, and printing it gives the report.

    Parameters
    ----------
    policy : ImprovedPolicy
        The policy to use.
    gain : Gain
        That policy's value minus the logged policy's, with a 95% interval.
    logged : ValueEstimate
        The value of the policy that made the log.
    learned : ValueEstimate
        The value of ``policy``, with its coverage and any doubts.
    verdict : {"better", "unproven"}
        ``"better"`` if the whole interval of ``gain`` is above zero.
    columns : list of str
        The columns that the policy uses, the most useful first. Without names, they are such as
        ``"obs[2]"``.
    representation : {"counts", "tiles", "network"}
        How it tells states apart.
    changed : float
        The share of the logged decisions that it would make differently.
    report : str
        The findings in plain words.
    profile : object
        What ``plot.policy_changes`` draws.

    See Also
    --------
    improve : Makes one.

    Examples
    --------
    >>> import fastvfa as fv
    >>> result = fv.improve(fv.collect("ChainWalk4-v0", steps=5_000, seed=0), gamma=0.9)
    >>> result.verdict, result.representation, round(result.logged.value + result.gain.value)
    ('better', 'counts', 9)
    """

    policy: ImprovedPolicy
    gain: Gain
    logged: ValueEstimate
    learned: ValueEstimate = field(repr=False)
    verdict: str
    columns: list[str]
    representation: str = field(repr=False)
    changed: float = field(repr=False)
    report: str = field(repr=False)
    profile: Profile = field(repr=False)

    def __str__(self) -> str:
        return self.report


def improve(
    data: Transitions, *, gamma: float = defaults.GAMMA, seed: int | None = 0
) -> Improvement:
    """Learn a policy that departs from the logged practice only where the log shows a gain.

    It finds the columns that matter, learns what the logged policy did, and moves probability to
    an action as far as that action's lead is sure [1]_. Each part of the log then judges a policy
    that was learned without it [2]_, and the result is the mean of those policies. This needs the
    ``tables`` extra.

    Parameters
    ----------
    data : Transitions
        Decisions in time order, with each episode's end marked. A row that does not follow on from
        the one before starts an episode. Its ``mask``, ``propensity`` and ``elapsed`` are used if
        it has them. Its actions must be numbered, and not vectors or continuous.
    gamma : float, default 0.99
        The discount, unless ``data`` has its own.
    seed : int or None, default 0
        The seed of the folds, of the networks and of the policy's own draws.

    Returns
    -------
    Improvement
        The policy, its gain with an interval, and the verdict. Print it for the report.

    See Also
    --------
    estimate_value : The value of any policy, from a log.
    fit_table : Read a table and improve on it in one call.
    LSPI : The textbook method, which trusts every estimate alike.

    Notes
    -----
    If the logged actions depended on something that ``obs`` lacks, their effects cannot be told
    from its effect, unless ``data`` has the ``propensity`` of each.

    References
    ----------
    .. [1] K. Nadjahi, R. Laroche and R. Tachet des Combes, "Safe Policy Improvement with Soft
       Baseline Bootstrapping", ECML PKDD 2019.
    .. [2] N. Kallus and M. Uehara, "Double Reinforcement Learning for Efficient Off-Policy
       Evaluation in Markov Decision Processes", JMLR 21, 2020.

    Examples
    --------
    A coupon pays only when the basket is empty, and the log gave them out at random.

    >>> import fastvfa as fv, pandas as pd
    >>> visits = [(0, "coupon", 1), (0, "none", 0), (1, "coupon", 0), (1, "none", 1)]
    >>> log = pd.DataFrame(visits * 100, columns=["basket", "offer", "reward"]).assign(done=True)
    >>> data = fv.Transitions.from_table(log, obs=["basket"], action="offer", terminated="done")
    >>> result = fv.improve(data)
    >>> result.verdict, round(result.gain.value, 1)
    ('better', 0.5)
    >>> result.policy.act(pd.DataFrame({"basket": [0, 1]})).tolist()
    [0, 1]
    """
    # These are imported late, because `learn` loads SciPy, which is slow and often not needed.
    from threadpoolctl import threadpool_limits

    from fastvfa.offline.improvement.learning import learn

    data = instance_of(data, Transitions, "data", "a Transitions")
    data = with_numbered_actions(data, "improving on it needs")
    tried, actions = _read_actions(data)
    seed, gamma = read_seed(seed), _core.read_number(gamma, "gamma")
    if len(jumps := breaks(data)):
        data = data._with(truncated=data.truncated | np.isin(np.arange(len(data)), jumps - 1))
    # NumPy and SciPy each have a pool of threads, which would compete over these short products.
    with threadpool_limits(1, "blas"):
        found = learn(data, gamma, tried, actions.start, np.random.default_rng(seed))
    reader = Reader.of(data, found.dimensions)
    policy = ImprovedPolicy(
        {
            "model": found.model.as_tree(),
            "reader": {**vars(reader)},
            "tried": tried - actions.start,
        },
        n_actions=len(actions),
        action_start=actions.start,
        action_names=data.action_names,
        mask_names=data.mask_names,
        gamma=gamma,
        seed=seed,
    )
    names = [data.action_names[a] if data.action_names else f"action {a}" for a in tried]
    return _summarise(data, found, policy, names, len(jumps))


def _read_actions(data: Transitions) -> tuple[Integers, range]:
    """Check that the log suits `improve`. Return the actions that it took, and all that it had."""
    if data.rho is not None:
        raise ValueError(
            "data has importance ratios; improve takes each action's propensity instead"
        )
    if len(data) < 2:
        raise ValueError(f"data has {counted(len(data), 'transition')}; expected at least 2")
    if not isinstance(data.obs, np.ndarray) or not isinstance(data.next_obs, np.ndarray):
        raise TypeError("data has sparse observations; expected an array with a column for each")
    if not 0 < (size := data.obs[0].size) <= MOST_DIMENSIONS:
        raise ValueError(f"obs has {size:,} dimensions; expected 1 to {MOST_DIMENSIONS:,}")
    tried = np.unique(np.asarray(data.action))
    masks = data.next_mask if data.mask is None else data.mask
    lowest, highest = int(tried[0]), int(tried[-1])
    if count := len(data.action_names or ()) or (0 if masks is None else masks.shape[1]):
        # An environment's actions may start anywhere, and its mask then shows only their number.
        first = 0 if data.action_names or (lowest >= 0 and highest < count) else lowest
        actions = range(first, first + count)
        if (
            lowest < first
            or highest >= actions.stop
            or (masks is not None and masks.shape[1] != count)
        ):
            raise ValueError(
                f"data has the actions {lowest} to {highest}, which do not match its names or masks"
            )
    else:
        actions = range(lowest, highest + 1)
    if len(tried) > MOST_ACTIONS or actions.stop - actions.start > WIDEST_ACTION_RANGE:
        raise ValueError(
            f"data has {len(tried):,} actions from {lowest} to {highest}; expected at most "
            f"{MOST_ACTIONS}, within a range of {WIDEST_ACTION_RANGE:,}, so group or renumber them"
        )
    _core.require_memory(160 * len(data) * len(tried), "improving on this log", "use fewer rows")
    return tried, actions


def _summarise(
    data: Transitions, found: Learned, policy: ImprovedPolicy, actions: list[str], jumps: int
) -> Improvement:
    reader, summariser = policy._reader, found.summariser
    logged, gain = summariser.logged(), summariser.gain(found.finding)
    learned = summariser.value(found.finding)
    rows = np.random.default_rng(0).permutation(len(data))[:MOST_ROWS_TO_DESCRIBE]
    before, after = found.practice[rows], found.improved[rows]
    obs = data.obs.reshape(len(data), -1)
    ranges = [
        Ranges.of(name, obs[rows, d].astype(float), categories)
        for name, d, categories in zip(
            reader.names, found.dimensions, found.categories, strict=True
        )
    ]
    changed, first = float(np.abs(after - before).sum(axis=1).mean() / 2), ranges[0]
    is_copy = changed < 0.0005

    def lines() -> Iterator[str]:
        size = f"{counted(len(data), 'transition')} from {counted(logged.episodes, 'episode')}"
        yield f"Improved on {size}, with {MEANS[found.representation]}"
        yield gain_sentence(gain)
        yield value_sentence("logged", logged)
        yield _columns_sentence(reader, found)
        if is_copy:
            yield COPY_FALLS_SHORT if gain.high < 0 else COPY
        else:
            share = f"{changed:.0%}" if changed > 0.0095 else f"{changed:.1%}"
            yield f"It changes {share} of the decisions, with coverage {learned.coverage:.0%}"
            yield from describe_changes(ranges, actions, before, after)
        yield from doubts_about(learned)
        if gain.high < 0 and not is_copy:
            yield "The logged policy seems to have acted on something that these columns lack"
        if jumps:
            rows = counted(jumps, "row")
            yield f"In {rows}, obs is not the last next_obs, so each counts as a new episode"

    return Improvement(
        policy=policy,
        gain=gain,
        logged=logged,
        learned=learned,
        verdict="better" if gain.low > 0 else "unproven",
        columns=reader.columns,
        representation=found.representation,
        changed=changed,
        report="\n".join(lines()),
        profile=Profile(
            first.name,
            first.labels,
            first.is_category,
            actions,
            first.means(before),
            first.means(after),
        ),
    )


def _columns_sentence(reader: Reader, found: Learned) -> str:
    """Say which columns the policy uses, and name a few of the others."""
    if not found.n_useful:
        return "No column was found to matter"
    used, every = reader.columns, reader.logged_columns or [f"obs[{d}]" for d in reader.encoded]
    sentence = f"It depends on {', '.join(used)}"
    unused = [name for name in every if name not in used]
    if not unused:
        return sentence
    if found.n_useful > len(found.dimensions):
        return f"{sentence}; left out: {counted(len(unused), 'other column')}"
    if len(unused) > MOST_COLUMNS_TO_NAME:
        named = MOST_COLUMNS_TO_NAME - 1
        unused[named:] = [f"and {counted(len(unused) - named, 'other column')}"]
    return f"{sentence}; no effect was found for {', '.join(unused)}"
