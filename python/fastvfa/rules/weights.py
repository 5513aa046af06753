"""The weights and the trace, as a rule in Python uses them."""

from collections.abc import Callable
from inspect import cleandoc
from typing import Any

from fastvfa import _core


def _documented[F: Callable[..., Any]](method: F, docstring: str) -> F:
    return _core.documented(method, cleandoc(docstring))


class Weights(_core.Weights):
    """A learner's weights w and their eligibility trace z, during one call of `Rule.update`.

    With sparse features, `decay` and `step` take constant time, however long the trace is, and the
    other methods take time in proportion to the active features. The trace is cleared at the end
    of each episode.

    Every call is checked. Features or an action that do not exist raise ``ValueError``, an amount
    beyond ±1e40 raises `DivergenceError`, and a call after `update` has returned raises
    ``RuntimeError``.

    Examples
    --------
    TD(0) needs no trace.

    >>> import fastvfa as fv
    >>> class OneStep(fv.Rule):
    ...     def update(self, t, weights):
    ...         error = t.reward + t.discount * t.next_value - weights.value(t.x)
    ...         weights.add(t.x, t.alpha * error)
    ...         return error
    >>> predictor = fv.RulePredictor(fv.OneHot(2), rule=OneStep(), alpha=0.5)
    >>> predictor.update(0, 4.0, 1), predictor.weights.tolist()
    (4.0, [2.0, 0.0])
    """

    value = _documented(
        _core.Weights.value,
        """Return the value w·x, under the weights as they are now.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.

        Returns
        -------
        float
            The value, which is 0 for ``t.next_x`` after a termination.
        """,
    )

    decay = _documented(
        _core.Weights.decay,
        """Scale the whole trace, z ← factor·z.

        Parameters
        ----------
        factor : float
            A number of at least 0, which is usually ``t.trace_decay``.
        """,
    )

    add_trace = _documented(
        _core.Weights.add_trace,
        """Add features to the trace, z ← z + amount·x.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.
        amount : float, default 1
            The multiple of x.
        """,
    )

    replace_trace = _documented(
        _core.Weights.replace_trace,
        """Set the trace to amount·x wherever x is not zero.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.
        amount : float, default 1
            The multiple of x.
        """,
    )

    step = _documented(
        _core.Weights.step,
        """Move the weights along the trace, w ← w + amount·z.

        Parameters
        ----------
        amount : float
            The multiple of z, which is usually αδ.
        """,
    )

    add = _documented(
        _core.Weights.add,
        """Move the weights along features, w ← w + amount·x.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.
        amount : float
            The multiple of x.
        """,
    )

    trace_dot = _documented(
        _core.Weights.trace_dot,
        """Return the product z·x of the trace and features.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.

        Returns
        -------
        float
            The product.
        """,
    )

    squared_norm = _documented(
        _core.Weights.squared_norm,
        """Return x·x.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.

        Returns
        -------
        float
            The sum of the squares of the features.
        """,
    )

    with_action = _documented(
        _core.Weights.with_action,
        """Name the same state's features, placed at another action.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.
        action : int
            The action, from 0.

        Returns
        -------
        int
            A name to pass as `x`.
        """,
    )

    next_probability = _documented(
        _core.Weights.next_probability,
        """Return the probability that the agent's policy takes an action in s′.

        It follows from the main weights as they are now.

        Parameters
        ----------
        action : int
            The action, from 0.

        Returns
        -------
        float
            The probability, which is 0 for an illegal action and after a termination.
        """,
    )

    features = _documented(
        _core.Weights.features,
        """Return a copy of the state's features, which no C function can ask for.

        Parameters
        ----------
        x : int
            ``t.x``, ``t.next_x`` or a result of `with_action`.

        Returns
        -------
        indices : ndarray of int
            The active features, which are rows of the learner's ``weights``.
        values : ndarray of float
            The value of each.
        """,
    )

    @property
    def secondary(self) -> Weights:
        """A second set of weights with a trace of its own, such as the h of gradient TD.

        They start at 0, and the learner shows them as ``secondary_weights``.
        """
        if self is SECONDARY:
            raise ValueError("the secondary weights have no secondary weights of their own")
        return SECONDARY


# These hold no numbers. Each stands for a set of weights of whichever update is running.
MAIN, SECONDARY = Weights(False), Weights(True)
