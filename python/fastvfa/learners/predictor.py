"""What every predictor has: the value of a state, and ways to learn it."""

from typing import Self

from fastvfa import _core
from fastvfa.data import Transitions
from fastvfa.learners.base import Learner

MOST_OUTPUTS = 1_000_000


class Predictor(Learner):
    """Learns the value of each state, v(s)."""

    _takes_rho = True
    predict = _core.Learner._predict
    begin = _core.Learner._predictor_begin
    step = _core.Learner._predictor_step
    update = _core.Learner._predictor_update

    def fit(self, data: Transitions) -> Self:
        """Start from scratch and learn from each row. An unmarked last row is a truncation."""
        self._learn_rows(data, from_scratch=True)
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Learn from each row. An episode that is still open carries on into the next call."""
        self._learn_rows(data, from_scratch=False)
        return self


def read_outputs(n_outputs: object) -> int | None:
    outputs = None if n_outputs is None else _core.read_integer(n_outputs, "n_outputs")
    if outputs is not None and not 1 <= outputs <= MOST_OUTPUTS:
        raise ValueError(f"n_outputs must be between 1 and {MOST_OUTPUTS}, got {outputs}")
    return outputs
