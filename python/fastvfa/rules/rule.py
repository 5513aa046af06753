"""The base class of a user's own update rule."""

import importlib
import inspect
import reprlib
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from fastvfa import _core
from fastvfa._arguments import floats, spread
from fastvfa._c_functions import address_of, is_c_function, is_numba
from fastvfa.rules import compiled
from fastvfa.rules.transition import Transition
from fastvfa.rules.weights import MAIN, Weights


class Rule:
    """The base class of your own update rule for linear values.

    Write `update`, and give an instance to `RuleAgent` or `RulePredictor` as ``rule=``. They supply
    the features, the policy, the step size, the checks and the loop. Your subclass may have a
    constructor and attributes like any other class.

    To run without Python, make `update` a C function of these types, by decorating it with
    ``numba.cfunc(Rule.UPDATE)``, or with ctypes or cffi::

        void update(Transition* t, void* weights, double* state, double* error)

    It calls the functions of ``fastvfa.rules`` in place of the methods of `Weights`, as in
    ``decay(weights, t.trace_decay)``, and writes the TD error to ``error[0]``. Those calls are
    checked, and the first that fails raises its error once the function returns. Nothing can check
    that the function stays inside its own arrays.

    Attributes
    ----------
    target : {"sampled", "expected", "greatest"}, default "sampled"
        What an agent gives as ``t.next_value``: the value of the next action, as in Sarsa, the mean
        under the policy, or the best value. Where the next action is unknown, "sampled" gives the
        mean.
    uses_level : bool, default False
        Whether ``alpha=None`` also brings what the built-in learners have: the shared level,
        optimism, and steps that allow for each feature's scale and offset. The level drives the
        mean TD error to zero, so set this only if your rule does too.
    state : array-like of float, default ()
        Numbers that are saved with the learner, such as counts that the rule keeps between calls.
        A learner turns them into an array of a fixed shape. A C function gets that array as its
        ``state`` argument, so its settings go here too.
    UPDATE : str
        The signature, for ``numba.cfunc``.
    UpdateFunction : type
        The signature, as a ctypes prototype.

    Examples
    --------
    This is Sarsa(λ) in an agent, and TD(λ) in a predictor.

    >>> import fastvfa as fv
    >>> class Traced(fv.Rule):
    ...     def update(self, t, weights):
    ...         weights.decay(t.trace_decay)
    ...         error = t.reward + t.discount * t.next_value - weights.value(t.x)
    ...         weights.add_trace(t.x, t.rho)
    ...         weights.step(t.alpha * error)
    ...         return error
    >>> agent = fv.RuleAgent.for_env("ChainWalk4-v0", rule=Traced(), gamma=0.5, seed=0)
    >>> history = agent.learn("ChainWalk4-v0", 10_000)
    >>> agent.act([0, 1, 2, 3], greedy=True).tolist()
    [1, 1, 0, 0]
    """

    UPDATE: ClassVar = compiled.UPDATE
    UpdateFunction: ClassVar = compiled.UpdateFunction

    target: str = "sampled"
    uses_level: bool = False
    state: Any = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if is_numba(update := vars(cls).get("update")):
            cls.update = _NumbaUpdate(update)  # type: ignore[assignment,method-assign]

    def update(self, t: Transition, weights: Weights) -> float:
        """Learn from one transition.

        If this raises an exception, the episode is closed, and what it had changed stays changed.

        Parameters
        ----------
        t : Transition
            The transition, with its observations encoded.
        weights : Weights
            The weights and their trace, which can be used until this returns.

        Returns
        -------
        float
            The TD error, which the learner reports and watches for divergence.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update(self, t, weights)")

    def reset(self) -> None:
        """Forget what the rule itself has learned, when ``fit`` starts from scratch.

        The learner clears the weights. Override this if your attributes change while it learns.
        """

    def __setattr__(self, name: str, value: Any) -> None:
        # A learner has read these already, and a C function points into the array.
        if name not in ("state", "target", "uses_level") or not vars(self).get("_is_in_use"):
            super().__setattr__(name, value)
        elif name == "state":
            self.state[...] = spread(floats(value, "state"), self.state.shape, "state")
        elif value != getattr(self, name):
            raise AttributeError(f"{name} is fixed once a learner has the rule; make a new rule")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_is_in_use"}

    def __repr__(self) -> str:
        own = vars(self) | {"state": np.asarray(self.state).tolist()}
        names = [name for name in own if name[0] != "_" and (name != "state" or own[name])]
        shown = (f"{name}={reprlib.repr(own[name])}" for name in names)
        return f"{type(self).__name__}({', '.join(shown)})"


class _NumbaUpdate:
    """Holds a numba cfunc, and pickles as its Python source, since machine code cannot be sent."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Callable[..., _NumbaUpdate], tuple[Any]]:
        return _compile, (self.function.__wrapped__,)


def _compile(function: Callable[..., None]) -> _NumbaUpdate:
    return _NumbaUpdate(importlib.import_module("numba").cfunc(Rule.UPDATE)(function))


def c_function(rule: Rule) -> Any:
    """Return the rule's update if it is a C function, or else None."""
    update: Any = rule.update
    if isinstance(update, _NumbaUpdate):
        return update.function
    return update if is_c_function(update) else None


def core_functions(rule: Rule) -> _core.UserFunctions:
    """Check the rule, fix its settings, and return its methods as the core calls them."""
    function = c_function(rule)
    if function is None:
        _check_signature(rule)
    else:
        address = address_of(function, "update", Rule.UpdateFunction, Rule.UPDATE)
    if not vars(rule).get("_is_in_use"):
        # The array is a copy, since one that belongs to the class would link all its instances.
        vars(rule).update(state=np.atleast_1d(floats(rule.state, "state")), _is_in_use=True)
    if function is not None:
        return _core.compiled_functions(address, function, rule.state, rule.reset)
    new = tuple.__new__  # several times quicker than the named tuple's own constructor
    return _core.python_functions(
        lambda fields: rule.update(new(Transition, fields), MAIN), rule.reset
    )


def _check_signature(rule: Rule) -> None:
    if getattr(rule.update, "__func__", None) is Rule.update:
        raise TypeError(f"{type(rule).__name__} must define update(self, t, weights)")
    try:
        inspect.signature(rule.update).bind("t", "weights")
    except TypeError as error:
        raise TypeError(
            f"{type(rule).__name__}.update must take (self, t, weights), or else take (t, weights, "
            "state, error) and be decorated with numba.cfunc(Rule.UPDATE)"
        ) from error
