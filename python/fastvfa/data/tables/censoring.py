"""Finding the terminations in a log's last period, which would make termination look too likely.

Without next_obs columns, a row that did not terminate is a transition only if another row follows
it. In the period in which the log stops, none does. Keeping that period's terminations alone would
show every one of its decisions as fatal, so the whole period has to go. Survival analysis calls
this administrative censoring.
"""

from collections.abc import Callable

import numpy as np

from fastvfa._arguments import Integers
from fastvfa.data.encoded_columns import Flags

# With fewer open episodes, it may be chance that they stop together with some that terminate.
LEAST_OPEN = 20


def censored_terminations(
    last: Flags, final: Flags, ranks_in_time: Callable[[Integers], Integers] | None
) -> Integers:
    """Return the places of the terminated rows that fall where the log stops.

    `last` flags each episode's last row, and `final` those that terminate. A log may stop after a
    number of steps or at a time. `ranks_in_time` takes ascending places, and ranks their times.
    """
    ends = np.flatnonzero(last)
    lengths, terminates = np.diff(ends, prepend=-1), final[ends]
    if np.count_nonzero(~terminates) < LEAST_OPEN or not terminates.any() or lengths.max() < 2:
        return ends[:0]
    periods = [lengths == lengths.max()]
    if ranks_in_time:
        # The last period comes after every row that has another after it.
        continued = ends[lengths > 1] - 1
        places = np.union1d(continued, ends)
        ranks = ranks_in_time(places)
        periods.append(ranks[last[places]] > ranks[~last[places]].max())
    censored = np.zeros(len(ends), bool)
    for late in periods:
        # If nothing terminates earlier, the task itself has a last step, whose outcomes matter.
        if np.count_nonzero(late & ~terminates) >= LEAST_OPEN and (terminates & ~late).any():
            censored |= late & terminates
    return ends[censored]
