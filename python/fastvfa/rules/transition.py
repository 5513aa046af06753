"""The transition that a rule learns from."""

from typing import NamedTuple

MEMORY_SIZE = 4


# The fields are in the order of the core's `UserTransition`.
class Transition(NamedTuple):
    """One encoded transition, from s and a to s′, as a `Rule` is given it.

    Actions are numbered from 0, whatever the environment calls them. A predictor's only action
    is 0. A C function gets a pointer to a struct of these fields, in this order, in which every
    whole number and flag is an ``int64_t``.

    Attributes
    ----------
    x : int
        Names the features x of s, placed at the weights of a. Pass it to the `Weights`.
    next_x : int
        Names the features x′ of s′, placed at the next action. That is the greedy action if the
        rule's target is "greatest" or `next_action` is unknown. After a termination, x′ is zero.
    reward : float
        The reward r. The estimated reward rate is taken from it with ``average_reward``, and so is
        the margin of optimism.
    discount : float
        The discount γ of this transition, which is 0 after a termination.
    next_value : float
        The value of s′ to bootstrap from, as the rule's ``target`` says.
    rho : float
        The importance ratio ρ, which is 1 unless a predictor is given another.
    alpha : float
        The step size α for this transition.
    lam : float
        The learner's λ.
    trace_decay : float
        The usual factor for the trace: ρλ times the previous transition's γ. It is 0 at the start
        of an episode, and after a non-greedy action if the target is "greatest".
    action : int
        The action a.
    next_action : int
        The action that is taken in s′, or −1 if there is none or it is not known.
    n_actions : int
        The number of actions.
    step : int
        The number of transitions that the learner has learned from before this one.
    starts : bool
        Whether this is the first transition of an episode.
    terminated : bool
        Whether s′ is terminal.
    was_greedy : bool
        Whether a was among the best actions before the last update. It is true at the start of an
        episode.
    memory : list of float
        Four numbers that the rule may change, and that last for the episode. They start at 0, and
        each of several environments has its own.

    Examples
    --------
    >>> import fastvfa as fv
    >>> class Show(fv.Rule):
    ...     def update(self, t, weights):
    ...         print(t.reward, t.discount, t.starts, t.terminated)
    ...         return 0.0
    >>> error = fv.RulePredictor(fv.OneHot(2), rule=Show(), gamma=0.9).update(0, 5.0, 1)
    5.0 0.9 True False
    """

    x: int
    next_x: int
    reward: float
    discount: float
    next_value: float
    rho: float
    alpha: float
    lam: float
    trace_decay: float
    action: int
    next_action: int
    n_actions: int
    step: int
    starts: bool
    terminated: bool
    was_greedy: bool
    memory: list[float]
