"""Your own environment, as two C functions that the loop calls without Python."""

import math
from ctypes import CFUNCTYPE, POINTER, c_double, c_int32, c_int64, c_void_p
from typing import Any, ClassVar, NoReturn, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from fastvfa import _core
from fastvfa._arguments import at_least, instance_of
from fastvfa._c_functions import address_of
from fastvfa.envs.native import NativeEnv

_DOUBLES = POINTER(c_double)

uniform = CFUNCTYPE(c_double, c_void_p)(_core.DRAW_UNIFORM)
uniform.__doc__ = """Draw a random number inside the `reset` or `step` of a `CompiledEnv`.

This is a ctypes function, which numba can also call. It draws from the environment's own
generator, so episodes follow the environment's seed.

Parameters
----------
rng : pointer
    The last argument that `reset` or `step` was given. Any other value may crash the process.

Returns
-------
float
    A number drawn uniformly from [0, 1).
"""


class CompiledEnv(NativeEnv):
    """Your own environment, as two C functions that run inside the native loop.

    The functions have these types::

        void reset(double* state, double* obs, void* rng)
        int32_t step(double* state, double* obs, int64_t action, double* reward, void* rng)

    Both write `state` and all of ``obs``, and draw random numbers with ``uniform(rng)``. Declared
    types are checked, but nothing can check that the code stays inside its arrays. The environment
    can be copied with ``copy.deepcopy``, but not saved or pickled.

    Parameters
    ----------
    reset : numba cfunc, ctypes function or cffi function pointer
        Starts an episode. `state` is all zeros when it is called.
    step : numba cfunc, ctypes function or cffi function pointer
        Takes an action. It also writes ``reward[0]``, and returns 1 on termination or else 0.
    state_size : int
        The number of doubles in `state`.
    observation_space : Box, Discrete, MultiDiscrete or MultiBinary
        The Gymnasium space of the observations, whose size is the number of doubles in ``obs``.
        Observations are rounded to float32 if that is its type.
    action_space : gymnasium.spaces.Discrete
        The actions that `step` may be given.
    max_episode_steps : int or None, default None
        The step at which an episode is truncated. None sets no limit.

    Attributes
    ----------
    RESET, STEP : str
        The two signatures, for ``numba.cfunc``.
    ResetFunction, StepFunction : type
        The two signatures, as ctypes prototypes.

    Notes
    -----
    In C, ``rng`` points to a ``struct rng_t { double (*uniform)(struct rng_t*); }``.
    ``rng->uniform(rng)`` draws from [0, 1), on the environment's seed.

    The types of a function that declares none cannot be checked. An exception cannot leave a C
    function, so it is printed, and is noticed only if the reward or ``obs`` was left unwritten.

    Examples
    --------
    This wraps Python functions with ctypes. For speed, decorate them with
    ``numba.cfunc(CompiledEnv.RESET)`` and ``numba.cfunc(CompiledEnv.STEP)`` instead.

    >>> import fastvfa as fv
    >>> from gymnasium.spaces import Discrete
    >>> @fv.envs.CompiledEnv.ResetFunction
    ... def reset(state, obs, rng):
    ...     obs[0] = state[0] = 0
    >>> @fv.envs.CompiledEnv.StepFunction
    ... def step(state, obs, action, reward, rng):
    ...     obs[0] = state[0] = state[0] + action
    ...     reward[0] = -1.0
    ...     return state[0] == 3
    >>> env = fv.envs.CompiledEnv(
    ...     reset, step, state_size=1, observation_space=Discrete(4), action_space=Discrete(2)
    ... )
    >>> fv.evaluate(lambda obs: 1, env, episodes=1).mean
    -3.0
    """

    #: The signatures, for `numba.cfunc`.
    RESET: ClassVar = "void(CPointer(float64), CPointer(float64), voidptr)"
    STEP: ClassVar = (
        "int32(CPointer(float64), CPointer(float64), int64, CPointer(float64), voidptr)"
    )

    #: The same, as ctypes prototypes.
    ResetFunction: ClassVar = CFUNCTYPE(None, _DOUBLES, _DOUBLES, c_void_p)
    StepFunction: ClassVar = CFUNCTYPE(c_int32, _DOUBLES, _DOUBLES, c_int64, _DOUBLES, c_void_p)

    def __init__(
        self,
        reset: Any,
        step: Any,
        *,
        state_size: int,
        observation_space: gymnasium.Space[Any],
        action_space: spaces.Discrete[Any],
        max_episode_steps: int | None = None,
    ) -> None:
        plain = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
        if not isinstance(observation_space, plain):
            raise TypeError(
                f"observation_space is {observation_space}; expected Box, Discrete, "
                "MultiDiscrete or MultiBinary"
            )
        instance_of(action_space, spaces.Discrete, "action_space", "a Discrete space")
        state_size = at_least(state_size, 0, "state_size")
        dynamics = _core.compiled_env(
            address_of(reset, "reset", self.ResetFunction, self.RESET),
            address_of(step, "step", self.StepFunction, self.STEP),
            state_size,
            math.prod(observation_space.shape or ()),
            int(action_space.n),
            int(action_space.start),
            observation_space.dtype == np.float32,
        )
        super().__init__(dynamics, observation_space, action_space, max_episode_steps)
        # Holding references to the functions keeps their machine code from being freed.
        self._settings |= {
            "reset": reset,
            "step": step,
            "state_size": state_size,
            "observation_space": observation_space,
            "action_space": action_space,
        }

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self).__new__(type(self))
        twin._build(self._settings)
        twin._restore(self._state())
        return twin

    def __reduce__(self) -> NoReturn:
        raise TypeError("a CompiledEnv holds machine code; pass a function that makes one instead")

    def _file_settings(self) -> NoReturn:
        self.__reduce__()
